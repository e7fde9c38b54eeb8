#include "batchloom/plan/frame_queues.h"

#include "bindings/delivery.h"

namespace batchloom {
namespace {

// Draws a batch as a DeePKS reader would, and gathers it, in one call.
class FrameSampler {
 public:
  // Each group has its delivery. With `group_chances` empty, the only group is taken without a
  // draw; with `systems_per_batch` 0, so is a group's only system.
  FrameSampler(std::vector<SystemGroup> groups,
               std::vector<std::shared_ptr<const Delivery>> deliveries,
               std::vector<double> group_chances, int64_t systems_per_batch)
      : groups_(std::move(groups)),
        deliveries_(std::move(deliveries)),
        group_chances_(std::move(group_chances)),
        systems_per_batch_(systems_per_batch) {}

  // Returns the batch and its number of frames.
  py::tuple sample(const py::object& bit_generator) {
    // Taken out while in use, since another thread may come in while this one fills.
    Batch batch = std::move(spare_);
    batch.selection.clear();
    const int64_t group = draw(generator_for(bit_generator), batch.selection.rows);
    py::tuple result = py::make_tuple(deliveries_[group]->make(batch), batch.selection.size());
    spare_ = std::move(batch);
    return result;
  }

 private:
  struct Generator {
    py::object owner;
    py::object acquire;
    py::object release;
    const NumpyRandom* random = nullptr;
  };

  Generator generator_for(const py::object& bit_generator) {
    if (!bit_generator.is(generator_.owner)) {
      const py::object lock = bit_generator.attr("lock");
      const py::capsule capsule = bit_generator.attr("capsule");
      generator_ = {bit_generator, lock.attr("acquire"), lock.attr("release"),
                    capsule.get_pointer<NumpyRandom>()};
    }
    return generator_;
  }

  int64_t draw(const Generator& generator, std::vector<int64_t>& rows) const {
    const NumpyRandom& random = *generator.random;
    generator.acquire();
    try {
      const int64_t group = group_chances_.empty() ? 0 : random.choice(group_chances_);
      if (systems_per_batch_ == 0) {
        groups_[group].queues.front()->draw(random, 0, rows);
      } else {
        groups_[group].draw(random, systems_per_batch_, rows);
      }
      generator.release();
      return group;
    } catch (const std::bad_alloc&) {
      generator.release();
      throw;
    }
  }

  std::vector<SystemGroup> groups_;
  std::vector<std::shared_ptr<const Delivery>> deliveries_;
  std::vector<double> group_chances_;
  int64_t systems_per_batch_;
  Generator generator_;
  Batch spare_;
};

}  // namespace

void bind_frame_queues(py::module_& module) {
  py::classh<FrameQueue>(module, "FrameQueue")
      .def(py::init<std::vector<int64_t>, int64_t, int64_t, bool>())
      .def_readonly("used", &FrameQueue::used)
      .def_property_readonly("order", [](const FrameQueue& self) {
        return Vector<int64_t>(std::ssize(self.order), self.order.data());
      });

  py::classh<SystemGroup>(module, "SystemGroup")
      .def(py::init<std::vector<std::shared_ptr<FrameQueue>>, std::vector<int64_t>,
                    std::vector<double>>());

  py::classh<FrameSampler>(module, "FrameSampler")
      .def(py::init<std::vector<SystemGroup>, std::vector<std::shared_ptr<const Delivery>>,
                    std::vector<double>, int64_t>())
      .def("sample", &FrameSampler::sample);
}

}  // namespace batchloom
