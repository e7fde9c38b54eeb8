#include "batchloom/compat/deepks_order.h"
#include "bindings/python/gil.h"
#include "bindings/python/iterator.h"
#include "bindings/runtime/batch_maker.h"

namespace batchloom {
namespace {

// The frames that an epoch has had. It outlives the samplers that add to it.
struct Tally {
  int64_t frames = 0;
  int64_t limit = 0;
};

// The bit generator behind `numpy.random`, which a program may replace at any time.
class GlobalGenerator {
 public:
  template <class Draw>
  int64_t locked(const Draw& draw) {
    const py::object owner = py::getattr(random_state_, attribute_);
    if (!owner.is(owner_)) {
      acquire_ = owner.attr("lock").attr("acquire");
      release_ = owner.attr("lock").attr("release");
      random_ = py::capsule(owner.attr("capsule")).get_pointer<NumpyRandom>();
      owner_ = owner;
    }
    // Copies, because waiting for the lock lets other threads in.
    const py::object release = release_;
    const NumpyRandom* random = random_;
    call(acquire_);
    try {
      const int64_t result = draw(*random);
      call(release);
      return result;
    } catch (const std::bad_alloc&) {
      call(release);
      throw;
    }
  }

 private:
  py::object random_state_ = py::module_::import("numpy.random.mtrand").attr("_rand");
  py::object attribute_ = py::module_::import("sys").attr("intern")("_bit_generator");
  py::object owner_;
  py::object acquire_;
  py::object release_;
  const NumpyRandom* random_ = nullptr;
};

// Draws a batch as a DeePKS reader would, and gathers it, in one call.
class FrameSampler {
 public:
  // Each group has its maker. With `group_chances` empty, the only group is taken without a
  // draw; with `systems_per_batch` 0, so is a group's only system.
  FrameSampler(std::vector<SystemGroup> groups,
               std::vector<std::shared_ptr<const BatchMaker>> makers,
               std::vector<double> group_chances, int64_t systems_per_batch,
               std::shared_ptr<Tally> tally)
      : groups_(std::move(groups)),
        makers_(std::move(makers)),
        group_chances_(std::move(group_chances)),
        systems_per_batch_(systems_per_batch),
        tally_(std::move(tally)) {}

  py::object sample() {
    int64_t uncounted = 0;
    return sample_counting(uncounted);
  }

  // An epoch ends once it has run past its frames, and the next then begins.
  py::object next(py::handle) {
    if (tally_->frames <= tally_->limit) return sample_counting(tally_->frames);
    tally_->frames = 0;
    return {};
  }

 private:
  py::object sample_counting(int64_t& frames) {
    // Taken out while in use, since another thread may come in while this one fills.
    auto batch = spare_ ? std::move(spare_) : std::make_unique<Batch>();
    std::vector<int64_t>& rows = batch->selection.rows;
    rows.clear();
    const int64_t group = generator_.locked([&](const NumpyRandom& random) {
      const int64_t chosen = group_chances_.empty() ? 0 : random.choice(group_chances_);
      if (systems_per_batch_ == 0) {
        groups_[chosen].queues.front()->draw(random, 0, rows);
      } else {
        groups_[chosen].draw(random, systems_per_batch_, rows);
      }
      return chosen;
    });
    py::object result = makers_[group]->make(*batch);
    frames += std::ssize(rows);
    spare_ = std::move(batch);
    return result;
  }

  std::vector<SystemGroup> groups_;
  std::vector<std::shared_ptr<const BatchMaker>> makers_;
  std::vector<double> group_chances_;
  int64_t systems_per_batch_;
  std::shared_ptr<Tally> tally_;
  GlobalGenerator generator_;
  std::unique_ptr<Batch> spare_;
};

}  // namespace

void bind_deepks(py::module_& module) {
  py::classh<Tally>(module, "Tally")
      .def(py::init<int64_t, int64_t>())
      .def_readonly("frames", &Tally::frames);

  py::classh<FrameQueue>(module, "FrameQueue")
      .def(py::init<std::vector<int64_t>, int64_t, int64_t, bool>())
      .def_readonly("used", &FrameQueue::used)
      .def_readwrite("batch_size", &FrameQueue::batch_size)
      .def_property_readonly("order", [](const FrameQueue& self) {
        return Vector<int64_t>(std::ssize(self.order), self.order.data());
      });

  py::classh<SystemGroup>(module, "SystemGroup")
      .def(py::init<std::vector<std::shared_ptr<FrameQueue>>, std::vector<int64_t>,
                    std::vector<double>>());

  py::class_<FrameSampler>(module, "FrameSampler", as_iterator<FrameSampler>())
      .def(py::init<std::vector<SystemGroup>, std::vector<std::shared_ptr<const BatchMaker>>,
                    std::vector<double>, int64_t, std::shared_ptr<Tally>>())
      .def("sample", &FrameSampler::sample);
}

}  // namespace batchloom
