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

// A recipe, and its images unless they are files.
using Part = std::pair<const Recipe*, std::optional<py::array>>;
using Bounds = std::array<double, 2>;

// Taking the GIL for that may mean waiting for another thread.
constexpr int64_t kFilesBetweenSignals = 64;

Size size_of(Pair pair) { return {pair[0], pair[1]}; }

Filter filter_of(std::array<int, 2> numbers) {
  return {static_cast<image::Interpolation>(numbers[0]), static_cast<PassOrder>(numbers[1])};
}

// Runs `task` with the GIL, on the thread that is inside `without_gil`.
template <class Task>
void with_gil_again(const Task& task) {
  restore_gil(PyGILState_GetThisThreadState());
  std::exception_ptr error;
  try {
    task();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  PyEval_SaveThread();
  if (error) std::rethrow_exception(error);
}

// `draw_box` takes the start of a generator's state, and the bounds of two uniform draws.
AskTorch asking(py::handle draw_box) {
  return [draw_box](const RandomResizedCrop& step, const TorchRandom& random) {
    Bounds drawn{};
    with_gil_again([&] {
      const py::bytes state(reinterpret_cast<const char*>(&random), sizeof random);
      drawn = call(draw_box, state, py::cast(step.scale), py::cast(step.log_ratio)).cast<Bounds>();
    });
    return drawn;
  };
}

// The files of a batch, by entry. `decode` gives one as an array of one image, or raises.
struct Files {
  std::vector<std::string> paths;
  int64_t max_pixels;
  py::object decode;

  void add(int64_t entry, const Recipe& recipe, ImageBatch& batch) {
    if (entry % kFilesBetweenSignals == kFilesBetweenSignals - 1) check_signals_without_gil();
    if (batch.add_file(recipe, paths[entry], max_pixels)) return;
    ArrayView view;
    with_gil_again([&] {
      decoded = call(decode, py::int_(entry));
      view = view_of(decoded.cast<py::array>());
    });
    batch.add(recipe, image_in(view, 0));
  }

  py::object decoded{};  // the latest, which only a thread with the GIL may release
};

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
                            std::vector<std::string> paths, int64_t max_pixels,
                            const py::object& decode, Vector<std::uint8_t> state,
                            const py::object& draw_box) {
  Files files{std::move(paths), max_pixels, decode};
  std::vector<std::optional<ArrayView>> views;
  views.reserve(parts.size());
  for (const Part& part : parts) {
    views.push_back(part.second ? std::optional(view_of(*part.second)) : std::nullopt);
  }
  const auto part_of = as_span(part_numbers);
  const auto row_of = as_span(rows);
  const std::shared_ptr<Pool> pool = exporter.output().pool;
  pool->keep_idle(kBatchesHeldByCaller);
  BorrowedRandom borrowed(state);
  // The arguments keep the arrays alive, and the batch is this thread's own.
  Array array = without_gil([&] {
    const int64_t count = std::ssize(row_of);
    ImageBatch batch(count, *pool, borrowed.random, asking(draw_box));
    for (int64_t entry = 0; entry < count; ++entry) {
      const int64_t next = std::min(entry + 1, count - 1);
      if (const auto& images = views[part_of[next]]) prefetch(*images, row_of[next]);
      const Recipe& recipe = *parts[part_of[entry]].first;
      if (const auto& images = views[part_of[entry]]) {
        batch.add(recipe, image_in(*images, row_of[entry]));
      } else {
        files.add(entry, recipe, batch);
      }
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
      .def("set_palette",
           [](Recipe& self, const Vector<std::uint8_t>& items, const Vector<std::uint8_t>& plain) {
             const auto bytes = std::as_bytes(as_span(items));
             self.palette = {items.shape(0),
                             items.shape(1),
                             items.shape(2),
                             {bytes.begin(), bytes.end()},
                             {plain.data(), plain.data() + plain.size()}};
           });
  module.def("transform_images", &transform_images);
}

}  // namespace batchloom
