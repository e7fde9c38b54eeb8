#include "batchloom/gather/image/images.h"

#include "batchloom/gather/image/jpeg_index.h"
#include "bindings/image/python_decoder.h"
#include "bindings/views.h"

namespace batchloom {
namespace image {
namespace {

using namespace py::literals;

template <class Enum>
Enum named(const std::string& name, std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw py::value_error("unknown name " + name);
  return static_cast<Enum>(found - names.begin());
}

void bind_saving(py::module_& module) {
  // The bytes to save for a file, and their index.
  module.def("index_image", [](const py::bytes& file, int64_t max_pixels) {
    const Bytes bytes = bytes_in(file);  // which cannot change
    const IndexedFile saved = without_gil([&] { return index_file(bytes, max_pixels); });
    return std::pair(saved.recoded.empty() ? file : as_bytes(saved.recoded), as_bytes(saved.index));
  });
}

void bind_kernel(py::module_& module) {
  py::classh<Reader>(module, "ImageReader")
      .def(
          py::init([](std::string column, std::vector<Source> chunks, const py::object& decoder,
                      const std::string& mode, int64_t max_pixels, bool exif, int64_t cache_bytes) {
            close_python_to_threads_at_exit();
            const DecodeOptions options{named<Mode>(mode, {"RGB", "L", "raw"}), max_pixels, exif,
                                        cache_bytes};
            return Reader(std::move(column), std::move(chunks), options,
                          std::make_shared<PythonDecoder>(decoder.attr("try_decode"),
                                                          decoder.attr("decode")));
          }),
          "column"_a, "chunks"_a, "decoder"_a, "mode"_a, "max_pixels"_a, "exif"_a, "cache_bytes"_a);

  py::classh<Images, Kernel>(module, "Images")
      .def(py::init<std::shared_ptr<const Reader>, std::vector<View>>());
}

void bind_view(py::module_& module) {
  using Sides = std::array<int64_t, 2>;
  py::classh<View>(module, "ImageView")
      .def(py::init([](Sides size, const std::string& crop, bool flip, int64_t shorter_side,
                       Sides resize, int64_t padding, Colour fill, Bounds scale, Bounds ratio,
                       const std::string& interpolation, Steps steps, uint64_t view, bool matrix,
                       bool channels_last, const std::string& dtype, float white,
                       const std::vector<float>& means, const std::vector<float>& deviations) {
             const CropOptions options{
                 {size[0], size[1]},
                 named<CropKind>(crop, {"center", "random", "random_resized"}),
                 flip,
                 shorter_side,
                 {resize[0], resize[1]},
                 padding,
                 fill,
                 scale,
                 ratio,
                 named<Interpolation>(interpolation,
                                      {"nearest", "bilinear", "bicubic", "lanczos", "box"})};
             const auto element = named<Element>(
                 dtype, {"uint8", "uint16", "int32", "int64", "float16", "bfloat16", "float32"});
             const Palette palette({element, white, means, deviations});
             return View{options, std::move(steps), palette, channels_last, view, matrix};
           }),
           "size"_a, "crop"_a, "flip"_a, "shorter_side"_a, "resize"_a, "padding"_a, "fill"_a,
           "scale"_a, "ratio"_a, "interpolation"_a, "steps"_a, "view"_a, "matrix"_a,
           "channels_last"_a, "dtype"_a, "white"_a, "means"_a, "deviations"_a);
}

}  // namespace
}  // namespace image

void bind_images(py::module_& module) {
  module.attr("jpeg") = image::jpeg_library();
  image::bind_saving(module);
  image::bind_view(module);
  image::bind_kernel(module);
}

}  // namespace batchloom
