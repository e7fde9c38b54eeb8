// Kernels for torchvision's transforms.
#include <cstring>

#include "batchloom/compat/torchvision/steps.h"
#include "batchloom/gather/bytes/listed.h"
#include "batchloom/gather/image/image_batch.h"
#include "bindings/image/painting.h"
#include "bindings/image/python_decoder.h"
#include "bindings/runtime/exporter.h"
#include "bindings/views.h"

namespace batchloom {
namespace {

using namespace torchvision;
using Pair = std::array<int64_t, 2>;

// A data set's transforms.
struct Recipe {
  std::vector<Step> steps;
  std::shared_ptr<const image::Palette> palette;
};

// A recipe, and its images unless they are files.
using Part = std::pair<const Recipe*, std::optional<py::array>>;
using Bounds = std::array<double, 2>;

Size size_of(Pair pair) { return {pair[0], pair[1]}; }

Filter filter_of(std::array<int, 2> numbers) {
  return {static_cast<image::Interpolation>(numbers[0]), static_cast<image::PassOrder>(numbers[1])};
}

// `draw_box` takes the start of a generator's state, and the bounds of two uniform draws.
AskTorch asking(py::handle draw_box) {
  return [draw_box](const RandomResizedCrop& step, const TorchRandom& random) {
    return with_gil([&] {
      const py::bytes state(reinterpret_cast<const char*>(&random), sizeof random);
      return call(draw_box, state, py::cast(step.scale), py::cast(step.log_ratio)).cast<Bounds>();
    });
  };
}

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

// Draws for each entry as its part's transforms would.
class RecipeDrawer final : public image::TurnDrawer {
 public:
  RecipeDrawer(std::span<const Part> parts, std::span<const int64_t> part_of, TorchRandom& random,
               AskTorch ask)
      : parts_(parts), part_of_(part_of), random_(random), ask_(std::move(ask)) {}

  void draw(int64_t entry, image::Operations& operations) override {
    draw_operations(recipe(entry).steps, random_, ask_, operations);
  }
  const image::Palette& palette(int64_t entry) const override { return *recipe(entry).palette; }
  void mark() override { marked_ = random_; }
  void rewind() override { random_ = marked_; }

 private:
  const Recipe& recipe(int64_t entry) const { return *parts_[part_of_[entry]].first; }

  std::span<const Part> parts_;
  std::span<const int64_t> part_of_;
  TorchRandom& random_;
  TorchRandom marked_;
  AskTorch ask_;
};

// Entry i is image `rows[i]` of part `part_numbers[i]`, or the file `paths[i]` if that part has no
// array. `decode` is like that of `PillowDecoder`.
py::object transform_images(const Exporter& exporter, const std::vector<Part>& parts,
                            const Vector<int64_t>& part_numbers, const Vector<int64_t>& rows,
                            const std::vector<std::string>& paths, int64_t max_pixels,
                            const py::object& decode, int64_t threads, Vector<std::uint8_t> state,
                            const py::object& draw_box) {
  // The reader has the files' rows first, and then each array's.
  std::vector<image::Source> sources;
  if (!paths.empty()) {
    sources.emplace_back(
        std::make_shared<ListedBytes>(std::vector<ListedBytes::Item>(paths.begin(), paths.end())));
  }
  std::vector<int64_t> starts{std::ssize(paths)};
  for (const auto& [recipe, images] : parts) {
    starts.push_back(starts.back() + (images ? images->shape(0) : 0));
    if (images) sources.emplace_back(view_of(*images));
  }
  const auto part_of = as_span(part_numbers);
  std::vector<int64_t> own(rows.data(), rows.data() + rows.size());
  for (int64_t entry = 0; entry < std::ssize(own); ++entry) {
    own[entry] = parts[part_of[entry]].second ? starts[part_of[entry]] + own[entry] : entry;
  }
  const image::Reader reader("the batch", std::move(sources),
                             {.max_pixels = max_pixels, .only_plain_jpegs = true},
                             std::make_shared<image::PythonDecoder>(py::none(), decode));
  const std::shared_ptr<Pool> pool = exporter.output().pool;
  pool->keep_idle(kBatchesHeldByCaller);
  BorrowedRandom borrowed(state);
  RecipeDrawer drawer(parts, part_of, borrowed.random, asking(draw_box));
  // The arguments keep the arrays alive, and the batch is this thread's own.
  Array array = without_gil([&] { return paint_batch(reader, own, drawer, *pool, threads); });
  return exporter.hand_over(array);
}

}  // namespace

void bind_vision(py::module_& module) {
  py::classh<Recipe>(module, "VisionRecipe")
      .def(py::init<>())
      .def("pad",
           [](Recipe& self, std::array<int64_t, 4> sides, Pair at_least, int mode,
              const image::AnyFill& fill) {
             const auto [left, top, right, bottom] = sides;
             const Pad pad{
                 left, top, right, bottom, static_cast<image::PadMode>(mode), image::fill_of(fill)};
             self.steps.emplace_back(PadToFit{pad, size_of(at_least)});
           })
      .def("center_crop",
           [](Recipe& self, Pair size, const image::AnyFill& fill) {
             self.steps.emplace_back(CenterCrop{size_of(size), image::fill_of(fill)});
           })
      .def("random_crop",
           [](Recipe& self, Pair size, bool draws_for_both_axes) {
             self.steps.emplace_back(RandomCrop{size_of(size), draws_for_both_axes});
           })
      .def("random_flip",
           [](Recipe& self, bool vertical, float chance) {
             self.steps.emplace_back(RandomFlip{{vertical}, chance});
           })
      .def("resize",
           [](Recipe& self, Pair size, std::array<int, 2> filter) {
             self.steps.emplace_back(Resize{size_of(size), filter_of(filter)});
           })
      .def("resize_to_fit",
           [](Recipe& self, int64_t shorter_side, int64_t longest_side, std::array<int, 2> filter) {
             self.steps.emplace_back(ResizeToFit{shorter_side, longest_side, filter_of(filter)});
           })
      .def("random_resized_crop",
           [](Recipe& self, Pair size, std::array<int, 2> filter, Bounds scale, Bounds ratio,
              Bounds log_ratio) {
             const Resize resize{size_of(size), filter_of(filter)};
             self.steps.emplace_back(RandomResizedCrop{resize, scale, ratio, log_ratio});
           })
      .def("set_palette", [](Recipe& self, const image::TypedPalette& palette) {
        self.palette = palette.palette;
      });
  module.def("transform_images", &transform_images);
}

}  // namespace batchloom
