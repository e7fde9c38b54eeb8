// Images and batches of them, drawn as torchvision's transforms would draw them.
#include "batchloom/compat/torchvision/torch_draws.h"
#include "batchloom/gather/bytes/listed.h"
#include "batchloom/gather/image/image_batch.h"
#include "batchloom/gather/image/steps.h"
#include "bindings/image/painting.h"
#include "bindings/image/python_decoder.h"
#include "bindings/runtime/exporter.h"
#include "bindings/views.h"

namespace batchloom {
namespace {

// A data set's transforms. Only one with a palette can make batches.
struct Recipe {
  image::Steps steps;
  std::shared_ptr<const image::Palette> palette;
};

// A recipe, and its images unless they are files.
using Part = std::pair<const Recipe*, std::optional<py::array>>;

// Asks Python's `Oracle`, from the thread that called C++.
class PythonOracle final : public torchvision::Oracle {
 public:
  explicit PythonOracle(py::handle oracle) : oracle_(oracle) {}

  double exp(double power) override { return ask<double>("exp", power); }
  double linspace(double end, int64_t count, int64_t place) override {
    return ask<double>("linspace", end, count, place);
  }
  std::vector<float> blur_weights(int64_t count, double sigma, image::Dialect dialect) override {
    return ask<std::vector<float>>("blur_weights", count, sigma, static_cast<int>(dialect));
  }
  int64_t choose(std::span<const double> weights, image::Dialect dialect) override {
    python_choices_ += dialect == image::Dialect::v1;
    return ask<int64_t>("choose", std::vector(weights.begin(), weights.end()),
                        static_cast<int>(dialect));
  }
  std::vector<std::byte> normal(image::Size size) override {
    const auto text = ask<std::string>("normal", size.height, size.width);
    const auto bytes = std::as_bytes(std::span(text));
    return {bytes.begin(), bytes.end()};
  }

  // As those of `TorchDraws`, for Python's generator.
  void mark() { python_choices_ = 0; }
  void rewind() {
    if (python_choices_ > 0) ask<bool>("take_back", std::exchange(python_choices_, 0));
  }

 private:
  template <class Answer, class... Arguments>
  Answer ask(const char* question, const Arguments&... arguments) const {
    return with_gil([&] {
      return call(oracle_.attr(question), py::cast(arguments)...).template cast<Answer>();
    });
  }

  py::handle oracle_;
  int64_t python_choices_ = 0;  // since the mark
};

// Draws for each entry as its part's transforms would.
class RecipeDrawer final : public image::TurnDrawer {
 public:
  RecipeDrawer(std::span<const Part> parts, std::span<const int64_t> part_of,
               std::span<std::uint8_t> state, torchvision::UniformRule rule, py::handle oracle)
      : parts_(parts), part_of_(part_of), oracle_(oracle), draws_(state, rule, oracle_) {}

  void draw(int64_t entry, image::Operations& operations) override {
    for (const image::Step& step : recipe(entry).steps) image::draw(step, draws_, operations);
  }
  const image::Palette& palette(int64_t entry) const override { return *recipe(entry).palette; }
  void mark() override {
    draws_.mark();
    oracle_.mark();
  }
  void rewind() override {
    draws_.rewind();
    oracle_.rewind();
  }

 private:
  const Recipe& recipe(int64_t entry) const { return *parts_[part_of_[entry]].first; }

  std::span<const Part> parts_;
  std::span<const int64_t> part_of_;
  PythonOracle oracle_;
  torchvision::TorchDraws draws_;
};

// Adds the operations of one image. That is too quick to be worth giving up the GIL.
void draw_one(const Recipe& recipe, image::Painting& painting, py::array state,
              std::pair<bool, bool> uniform_rule, const py::object& oracle) {
  PythonOracle asked(oracle);
  torchvision::TorchDraws draws(
      {static_cast<std::uint8_t*>(state.mutable_data()), static_cast<size_t>(state.nbytes())},
      {uniform_rule.first, uniform_rule.second}, asked);
  for (const image::Step& step : recipe.steps) image::draw(step, draws, painting.operations);
}

// Entry i is image `rows[i]` of part `part_numbers[i]`, or the file `paths[i]` if that part has no
// array. `decode` is like that of `PillowDecoder`.
py::object transform_images(const Exporter& exporter, const std::vector<Part>& parts,
                            const Vector<int64_t>& part_numbers, const Vector<int64_t>& rows,
                            const std::vector<std::string>& paths, int64_t max_pixels,
                            const py::object& decode, int64_t threads, Vector<std::uint8_t> state,
                            std::pair<bool, bool> uniform_rule, const py::object& oracle) {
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
  RecipeDrawer drawer(parts, part_of, {state.mutable_data(), static_cast<size_t>(state.size())},
                      {uniform_rule.first, uniform_rule.second}, oracle);
  // The arguments keep the arrays alive, and the batch is this thread's own.
  Array array = without_gil([&] { return paint_batch(reader, own, drawer, *pool, threads); });
  return exporter.hand_over(array);
}

}  // namespace

void bind_vision(py::module_& module) {
  py::classh<Recipe>(module, "VisionRecipe")
      .def(py::init([](image::Steps steps, const image::TypedPalette* palette) {
        return Recipe{std::move(steps), palette ? palette->palette : nullptr};
      }))
      .def("draw", &draw_one);
  module.def("transform_images", &transform_images);
}

}  // namespace batchloom
