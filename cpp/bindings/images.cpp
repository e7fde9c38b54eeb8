#include "batchloom/gather/image/images.h"

#include "bindings/python/gil.h"
#include "bindings/views.h"

namespace batchloom {
namespace {

using namespace py::literals;

// `decode` takes paths as bytes, and yields an array for each. Only `finish` calls it, with the
// GIL.
GeneralDecoder general_decoder(const py::object& decode) {
  return [decode](const std::vector<std::string>& paths, const auto& take) {
    py::list encoded;
    for (const std::string& path : paths) encoded.append(py::bytes(path));
    const py::object images = call(decode, encoded);
    const py::object next = images.attr("__next__");
    for (size_t i = 0; i < paths.size(); ++i) take(view_of(call(next).cast<py::array>()));
    call(images.attr("close"));
  };
}

}  // namespace

void bind_images(py::module_& module) {
  module.attr("jpeg") = jpeg_library();

  py::classh<ImageFiles>(module, "ImageFiles").def(py::init<std::vector<std::string>>());
  py::classh<Images, Kernel>(module, "Images")
      .def(py::init([](std::vector<ImageSource> chunks, std::array<int64_t, 3> shape, bool random,
                       bool flip, std::vector<float> means, std::vector<float> deviations,
                       uint64_t stream, int64_t max_pixels, bool apply_exif,
                       const py::object& decode) {
             const auto [channels, height, width] = shape;
             CropOptions options{
                 height, width, channels, random, flip, std::move(means), std::move(deviations),
                 stream};
             return Images(std::move(chunks), std::move(options), {max_pixels, apply_exif},
                           general_decoder(decode));
           }),
           "chunks"_a, "shape"_a, "random"_a, "flip"_a, "means"_a, "deviations"_a, "stream"_a,
           "max_pixels"_a, "apply_exif"_a, "decode"_a);
}

}  // namespace batchloom
