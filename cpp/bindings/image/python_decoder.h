#pragma once

#include "batchloom/gather/image/reader.h"
#include "bindings/python/from_threads.h"
#include "bindings/python/strings.h"

namespace batchloom::image {

// Two functions like those of `PillowDecoder`. Without the first, all is left to the second.
class PythonDecoder final : public GeneralDecoder {
 public:
  PythonDecoder(py::object try_decode, py::object decode)
      : try_decode_(std::move(try_decode)), decode_(std::move(decode)) {}

  std::optional<Image> try_decode(const Encoded& image, const std::string& damage) const override {
    std::optional<Image> result;
    if (try_decode_.is_none()) return result;
    with_python([&] {
      const py::object decoded = call(try_decode_, source_of(image), as_text(damage));
      if (!decoded.is_none()) result = image_of(decoded);
    });
    return result;
  }

  Image decode(const Encoded& image, const std::string& damage,
               const std::string& name) const override {
    return with_gil(
        [&] { return image_of(call(decode_, source_of(image), as_text(damage), as_text(name))); });
  }

 private:
  static py::object source_of(const Encoded& image) {
    return image.path ? as_text(*image.path) : as_bytes(image.bytes);
  }

  // From an array of shape (height, width, channels), and whether it holds palette indices.
  static Image image_of(const py::object& decoded) {
    const auto [array, palette] = decoded.cast<std::pair<py::array, bool>>();
    const Sample sample = array.itemsize() == 1   ? palette ? Sample::palette_index : Sample::uint8
                          : array.itemsize() == 2 ? Sample::uint16
                          : array.dtype().kind() == 'i' ? Sample::int32
                                                        : Sample::float32;
    const Size size{array.shape(0), array.shape(1)};
    return copy_of({static_cast<const uint8_t*>(array.data()), size, array.shape(2),
                    array.strides(0), array.strides(1), array.strides(2), sample});
  }

  py::object try_decode_;
  py::object decode_;
};

}  // namespace batchloom::image
