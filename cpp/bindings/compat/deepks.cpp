#include <cstring>

#include "batchloom/compat/deepks_order.h"
#include "bindings/python/gil.h"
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
      Items& items = dicts_.emplace_back(dict, Items()).second;
      for (const auto& [key, value] : dict) {
        items.emplace_back(py::reinterpret_borrow<py::object>(key),
                           py::reinterpret_borrow<py::object>(value));
      }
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
    for (const auto& [dict, items] : dicts_) {
      if (PyDict_GET_SIZE(dict.ptr()) != std::ssize(items)) return true;
      Py_ssize_t position = 0;  // pybind11's iterator would double the cost
      for (const auto& item : items) {
        PyObject* key = nullptr;
        PyObject* value = nullptr;
        PyDict_Next(dict.ptr(), &position, &key, &value);
        if (key != item.first.ptr() || value != item.second.ptr()) return true;
      }
    }
    return false;
  }

 private:
  using Items = std::vector<std::pair<py::object, py::object>>;

  std::vector<std::pair<py::dict, Items>> dicts_;
  std::vector<std::pair<Vector<double>, std::vector<double>>> arrays_;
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
    call(acquire_);
    try {
      const int64_t result = draw(*random_);
      call(release_);
      return result;
    } catch (const std::bad_alloc&) {
      call(release_);
      throw;
    }
  }

 private:
  py::object random_state_ = py::module_::import("numpy.random.mtrand").attr("_rand");
  py::object attribute_ = steal_or_raise(PyUnicode_InternFromString("_bit_generator"));
  py::object owner_;
  py::object acquire_;
  py::object release_;
  const NumpyRandom* random_ = nullptr;
};

// Draws each batch as a DeePKS reader would, when it is asked for.
class FrameSource final : public BatchSource {
 public:
  // Each group has its maker. With `group_chances` empty, the only group is taken without a
  // draw; with `systems_per_batch` 0, so is a group's only system. It ends once `tally`, unless
  // that is null, has run past its limit, and is unusable once `watch` has seen a change.
  FrameSource(std::vector<SystemGroup> groups,
              std::vector<std::shared_ptr<const BatchMaker>> makers,
              std::vector<double> group_chances, int64_t systems_per_batch, int64_t threads,
              std::shared_ptr<const Watch> watch, std::shared_ptr<Tally> tally)
      : groups_(std::move(groups)),
        makers_(std::move(makers)),
        group_chances_(std::move(group_chances)),
        systems_per_batch_(systems_per_batch),
        threads_(threads),
        watch_(std::move(watch)),
        tally_(std::move(tally)) {}

  bool ended() const override { return tally_ && tally_->frames > tally_->limit; }
  bool usable() const override { return !watch_->changed(); }

  py::object next() override {
    if (ended()) return {};
    std::vector<int64_t>& rows = batch_.selection.rows;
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
    // A reader cannot look ahead, so threads can help only with the batch at hand.
    py::object result = makers_[group]->make(batch_, threads_);
    if (tally_) tally_->frames += std::ssize(rows);
    return result;
  }

 private:
  std::vector<SystemGroup> groups_;
  std::vector<std::shared_ptr<const BatchMaker>> makers_;
  std::vector<double> group_chances_;
  int64_t systems_per_batch_;
  int64_t threads_;
  std::shared_ptr<const Watch> watch_;
  std::shared_ptr<Tally> tally_;
  GlobalGenerator generator_;
  Batch batch_;
};

}  // namespace

void bind_deepks(py::module_& module) {
  py::classh<Tally>(module, "Tally")
      .def(py::init<int64_t, int64_t>())
      .def_readwrite("frames", &Tally::frames)
      .def_readonly("limit", &Tally::limit);

  py::classh<Watch>(module, "Watch")
      .def(py::init<const std::vector<py::dict>&, const std::vector<Vector<double>>&>())
      .def("changed", &Watch::changed);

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

  py::classh<FrameSource, BatchSource>(module, "FrameSource")
      .def(py::init<std::vector<SystemGroup>, std::vector<std::shared_ptr<const BatchMaker>>,
                    std::vector<double>, int64_t, int64_t, std::shared_ptr<const Watch>,
                    std::shared_ptr<Tally>>());

  // The caller has checked the rows.
  module.def("take_frames",
             [](const BatchMaker& maker, std::vector<int64_t> rows, int64_t threads) {
               Batch batch;
               batch.selection.rows = std::move(rows);
               return maker.make(batch, threads);
             });
}

}  // namespace batchloom
