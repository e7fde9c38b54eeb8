// Kernels for torchvision's transforms.
#include <cstring>

#include "batchloom/compat/torchvision/image_batch.h"
#include "bindings/python/gil.h"
#include "bindings/runtime/exporter.h"
#include "bindings/views.h"

namespace batchloom {
namespace {

using namespace torchvision;
using Pair = std::array<int64_t, 2>;

// A recipe, and its images.
using Part = std::pair<const Recipe*, py::array>;

Size size_of(Pair pair) { return {pair[0], pair[1]}; }

// Lends out the generator in the bytes of `Generator.get_state()`, and writes it back at the end,
// after an error too. No bytes stand for recipes that draw nothing.
class BorrowedRandom {
 public:
  explicit BorrowedRandom(Vector<std::uint8_t>& state)
      : bytes_(state.size() > 0 ? state.mutable_data() : nullptr) {
    if (!bytes_) return;
    const bool whole = static_cast<size_t>(state.size()) >= sizeof random;
    if (whole) std::memcpy(&random, bytes_, sizeof random);
    if (!whole || !random.valid()) throw py::value_error("torch's generator has an unknown state");
  }
  ~BorrowedRandom() {
    if (bytes_) std::memcpy(bytes_, &random, sizeof random);
  }

  TorchRandom random;

 private:
  std::uint8_t* bytes_;
};

// Entry i is image `rows[i]` of part `part_numbers[i]`.
py::object transform_images(const Exporter& exporter, const std::vector<Part>& parts,
                            const Vector<int64_t>& part_numbers, const Vector<int64_t>& rows,
                            Vector<std::uint8_t> state) {
  std::vector<ArrayView> views;
  for (const Part& part : parts) views.push_back(view_of(part.second));
  const auto part_of = as_span(part_numbers);
  const auto row_of = as_span(rows);
  const std::shared_ptr<Pool> pool = exporter.output().pool;
  pool->keep_idle(kBatchesHeldByCaller);
  BorrowedRandom borrowed(state);
  // The arguments keep the arrays alive, and the batch is this thread's own.
  Array array = without_gil([&] {
    ImageBatch batch(std::ssize(row_of), *pool, borrowed.random);
    for (size_t entry = 0; entry < row_of.size(); ++entry) {
      if (entry + 1 < row_of.size()) prefetch(views[part_of[entry + 1]], row_of[entry + 1]);
      batch.add(*parts[part_of[entry]].first, picture_in(views[part_of[entry]], row_of[entry]));
    }
    return batch.finish();
  });
  return exporter.hand_over(array);
}

}  // namespace

void bind_vision(py::module_& module) {
  py::classh<Recipe>(module, "VisionRecipe")
      .def(py::init<>())
      .def("pad",
           [](Recipe& self, std::array<int64_t, 4> sides, Pair at_least, int mode, int64_t fill) {
             const auto [left, top, right, bottom] = sides;
             const Pad pad{left, top, right, bottom, static_cast<PadMode>(mode), fill};
             self.steps.emplace_back(PadToFit{pad, size_of(at_least)});
           })
      .def("center_crop",
           [](Recipe& self, Pair size, int64_t fill) {
             self.steps.emplace_back(CenterCrop{size_of(size), fill});
           })
      .def("random_crop",
           [](Recipe& self, Pair size, bool draws_for_both_axes) {
             self.steps.emplace_back(RandomCrop{size_of(size), draws_for_both_axes});
           })
      .def("random_flip",
           [](Recipe& self, bool vertical, float chance) {
             self.steps.emplace_back(RandomFlip{{vertical}, chance});
           })
      .def("set_palette", [](Recipe& self, const Vector<std::uint8_t>& items) {
        const auto bytes = std::as_bytes(as_span(items));
        self.palette = {
            items.shape(0), items.shape(1), items.shape(2), {bytes.begin(), bytes.end()}};
      });
  module.def("transform_images", &transform_images);
}

}  // namespace batchloom
