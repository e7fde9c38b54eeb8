#include <array>
#include <cstring>
#include <optional>

#include "batchloom/compat/deepks_order.h"
#include "batchloom/core/parallel.h"
#include "batchloom/run/threading.h"
#include "bindings/python/gil.h"
#include "bindings/python/values.h"
#include "bindings/runtime/batch_maker.h"
#include "bindings/runtime/batch_source.h"

namespace batchloom {
namespace {

// The frames that an epoch has had. It outlives the sources that add to it.
struct Tally {
  int64_t frames = 0;
  int64_t limit = 0;
};

// Notices edits in place to some dicts and arrays, at little cost for each batch.
class Watch {
 public:
  Watch(const std::vector<py::dict>& dicts, const std::vector<Vector<double>>& arrays) {
    for (const py::dict& dict : dicts) {
      dicts_.emplace_back(dict, steal_or_raise(PyDict_Copy(dict.ptr())));
    }
    for (const Vector<double>& array : arrays) {
      arrays_.emplace_back(array, std::vector<double>(array.data(), array.data() + array.size()));
    }
  }

  bool changed() const {
    for (const auto& [array, copy] : arrays_) {
      if (array.size() != std::ssize(copy)) return true;
      if (std::memcmp(array.data(), copy.data(), copy.size() * sizeof(double)) != 0) return true;
    }
    return !std::ranges::all_of(
        dicts_, [](const auto& each) { return have_same_items(each.first, each.second); });
  }

 private:
  std::vector<std::pair<py::dict, py::object>> dicts_;
  std::vector<std::pair<Vector<double>, std::vector<double>>> arrays_;
};

// The bit generator behind `numpy.random`, which a program may replace at any time.
class GlobalGenerator {
 public:
  template <class Draw>
  int64_t locked(const Draw& draw) {
    const Known own = current();  // a copy, since another thread may come while this one waits
    call(own.acquire);
    try {
      const int64_t result = draw(*own.random);
      call(own.release);
      return result;
    } catch (const std::bad_alloc&) {
      call(own.release);
      throw;
    }
  }

  // Draws from a copy, which only NumPy's default generator allows. -1 for any other.
  template <class Draw>
  int64_t rehearse(const Draw& draw) {
    return locked([&](const NumpyRandom& random) -> int64_t {
      if (&random != known_.random || !py::type::handle_of(known_.owner).is(default_type_))
        return -1;
      std::array<uint32_t, kStateWords> state{};
      std::memcpy(state.data(), random.state, sizeof state);
      NumpyRandom copy = random;
      copy.state = state.data();
      return draw(copy);
    });
  }

 private:
  static constexpr size_t kStateWords = 624 + 1;  // of MT19937, and its position among them

  struct Known {
    py::object owner;
    py::object acquire;
    py::object release;
    const NumpyRandom* random = nullptr;
  };

  const Known& current() {
    const py::object owner = py::getattr(random_state_, attribute_);
    if (!owner.is(known_.owner)) {
      known_ = {owner, owner.attr("lock").attr("acquire"), owner.attr("lock").attr("release"),
                py::capsule(owner.attr("capsule")).get_pointer<NumpyRandom>()};
    }
    return known_;
  }

  py::object random_state_ = py::module_::import("numpy.random.mtrand").attr("_rand");
  py::object default_type_ = py::module_::import("numpy.random").attr("MT19937");
  py::object attribute_ = interned("_bit_generator");
  Known known_;
};

// A batch that other threads copy before it has been drawn, in case it is.
struct Guess {
  int64_t group = 0;
  Batch batch;
  py::object allocated;
  std::optional<BackgroundTasks> copying;  // last, so that it ends before its memory goes
};

// Draws each batch as a DeePKS reader would, when it is asked for. The GIL guards its fields.
class FrameDraws {
 public:
  // Each group has its maker. With `group_chances` empty, the only group is taken without a
  // draw; with `systems_per_batch` 0, so is a group's only system. It is outdated once `watch` has
  // seen a change. It may `look_ahead` only if `watch` would see any change to the arrays.
  FrameDraws(std::vector<SystemGroup> groups, std::vector<std::shared_ptr<const BatchMaker>> makers,
             std::vector<double> group_chances, int64_t systems_per_batch, int64_t threads,
             std::shared_ptr<const Watch> watch, bool look_ahead)
      : groups_(std::move(groups)),
        makers_(std::move(makers)),
        group_chances_(std::move(group_chances)),
        systems_per_batch_(systems_per_batch),
        threads_(threads),
        watch_(std::move(watch)),
        look_ahead_(look_ahead && threads > 1) {}

  bool outdated() const { return watch_->changed(); }
  int64_t right_guesses() const { return right_guesses_; }

  // `batch` is the caller's own, and has the rows afterwards.
  py::object next(Batch& batch) {
    std::vector<int64_t>& rows = batch.selection.rows;
    rows.clear();
    const int64_t group = generator_.locked([&](const NumpyRandom& random) {
      const int64_t chosen = choose_group(random);
      groups_[chosen].draw(random, systems_per_batch_, rows);
      return chosen;
    });
    py::object result = guess_ ? from_guess(group, batch) : py::object();
    if (!result) result = makers_[group]->make(batch, threads_);
    if (look_ahead_ && !makers_[group]->assembler().quick(batch.work)) guess();
    return result;
  }

 private:
  // A program that draws from NumPy between batches spoils every guess. Once so many in a row were
  // wrong, only one batch in `kRetry` gets one.
  static constexpr int64_t kPatience = 4;
  static constexpr int64_t kRetry = 32;

  int64_t choose_group(const NumpyRandom& random) const {
    return group_chances_.empty() ? 0 : random.choice(group_chances_);
  }

  // Null unless the guess has the rows that were really drawn.
  py::object from_guess(int64_t group, Batch& drawn) {
    const std::unique_ptr<Guess> own = std::move(guess_);
    if (own->group != group || own->batch.selection.rows != drawn.selection.rows) return {};
    // Copying touches no Python object, and the batch is this thread's own.
    if (!without_gil([&] { return own->copying->finish(); }) || outdated()) return {};
    unguessed_ = 0;
    ++right_guesses_;
    drawn.work = own->batch.work;
    makers_[group]->assembler().finish(own->batch);
    return makers_[group]->hand_over(own->batch, own->allocated);
  }

  void guess() {
    ++unguessed_;
    if (unguessed_ > kPatience && unguessed_ % kRetry != 0) return;
    try {
      auto own = std::make_unique<Guess>();
      Batch& batch = own->batch;
      own->group = generator_.rehearse([&](const NumpyRandom& random) {
        const int64_t chosen = choose_group(random);
        groups_[chosen].foresee(random, systems_per_batch_, batch.selection.rows);
        return chosen;
      });
      if (own->group < 0) return;
      const Assembler& assembler = makers_[own->group]->assembler();
      if (assembler.mapped()) return;  // a file can change unseen
      assembler.measure(batch);
      own->allocated = makers_[own->group]->allocate(batch);
      const int64_t tasks = task_count(batch);
      own->copying.emplace(tasks, threads_ - 1, [&assembler, &batch, tasks](int64_t task) {
        assembler.fill(batch, even_share(batch.selection.size(), tasks, task));
      });
      guess_ = std::move(own);
    } catch (const std::bad_alloc&) {
      return;  // the batch at hand is whole, and the next can be made when it is asked for
    }
  }

  std::vector<SystemGroup> groups_;
  std::vector<std::shared_ptr<const BatchMaker>> makers_;
  std::vector<double> group_chances_;
  int64_t systems_per_batch_;
  int64_t threads_;
  std::shared_ptr<const Watch> watch_;
  bool look_ahead_;
  GlobalGenerator generator_;
  int64_t unguessed_ = 0;  // batches since the last right guess
  int64_t right_guesses_ = 0;
  std::unique_ptr<Guess> guess_;  // after the makers, whose arrays it reads
};

// It ends once `tally`, unless that is null, has run past its limit.
class FrameSource final : public BatchSource {
 public:
  FrameSource(std::shared_ptr<FrameDraws> draws, std::shared_ptr<Tally> tally)
      : draws_(std::move(draws)), tally_(std::move(tally)) {}

  bool ended() const override { return tally_ && tally_->frames > tally_->limit; }
  bool usable() const override { return !draws_->outdated(); }

  py::object next() override {
    if (ended()) return {};
    py::object result = draws_->next(batch_);
    if (tally_) tally_->frames += batch_.selection.size();
    return result;
  }

 private:
  std::shared_ptr<FrameDraws> draws_;
  std::shared_ptr<Tally> tally_;
  Batch batch_;
};

}  // namespace

void bind_deepks(py::module_& module) {
  py::classh<Tally>(module, "Tally")
      .def(py::init<int64_t, int64_t>())
      .def_readwrite("frames", &Tally::frames)
      .def_readonly("limit", &Tally::limit);

  py::classh<Watch>(module, "Watch")
      .def(py::init<const std::vector<py::dict>&, const std::vector<Vector<double>>&>());

  py::classh<FrameQueue>(module, "FrameQueue")
      .def(py::init<int64_t, std::vector<int64_t>, int64_t, int64_t, bool>())
      .def("refill",
           [](FrameQueue& self, std::vector<int64_t> order) {
             self.order = std::move(order);
             self.used = 0;
           })
      .def_readonly("used", &FrameQueue::used)
      .def_readwrite("batch_size", &FrameQueue::batch_size)
      .def_property_readonly("order", [](const FrameQueue& self) {
        return Vector<int64_t>(std::ssize(self.order), self.order.data());
      });

  py::classh<SystemGroup>(module, "SystemGroup")
      .def(py::init<std::vector<std::shared_ptr<FrameQueue>>, std::vector<int64_t>,
                    std::vector<double>>());

  py::classh<FrameDraws>(module, "FrameDraws")
      .def(py::init<std::vector<SystemGroup>, std::vector<std::shared_ptr<const BatchMaker>>,
                    std::vector<double>, int64_t, int64_t, std::shared_ptr<const Watch>, bool>())
      .def_property_readonly("outdated", &FrameDraws::outdated)
      .def_property_readonly("right_guesses", &FrameDraws::right_guesses);

  py::classh<FrameSource, BatchSource>(module, "FrameSource")
      .def(py::init<std::shared_ptr<FrameDraws>, std::shared_ptr<Tally>>());

  // The caller has checked the rows.
  module.def("take_frames",
             [](const BatchMaker& maker, std::vector<int64_t> rows, int64_t threads) {
               Batch batch;
               batch.selection.rows = std::move(rows);
               return maker.make(batch, threads);
             });
}

}  // namespace batchloom
