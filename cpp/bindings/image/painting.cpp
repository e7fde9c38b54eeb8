// Painting one image at a time, with operations that Python has drawn.
#include "bindings/image/painting.h"

#include "batchloom/gather/image/painter.h"
#include "bindings/effects.h"
#include "bindings/python/strings.h"

namespace batchloom {
namespace image {
namespace {

using namespace py::literals;

// Of Arrow's C data interface.
struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t buffer_count;
  int64_t child_count;
  const void** buffers;
  ArrowArray** children;
};

Pixels in_rows(const void* first, int64_t bytes, Size size, int64_t channels, int64_t pixel) {
  if (bytes != size.height * size.width * pixel) return {};
  return {static_cast<const uint8_t*>(first), size, channels, size.width * pixel, pixel, 1};
}

// Pillow lends grey as an array of bytes, and RGB as one of lists of four.
Pixels lent_by_pillow(const ArrowArray& array, Size size, int64_t channels) {
  const bool lists = array.child_count == 1;
  const ArrowArray& bytes = lists ? *array.children[0] : array;
  if (lists != (channels > 1) || channels > 4 || bytes.buffer_count != 2) return {};
  if (array.offset != 0 || bytes.offset != 0) return {};
  return in_rows(bytes.buffers[1], bytes.length, size, channels, lists ? 4 : 1);
}

Pixels in_array(const py::array& array) {
  if (array.itemsize() != 1 || array.ndim() < 2 || array.ndim() > 3) return {};
  const bool flat = array.ndim() == 2;
  return {static_cast<const uint8_t*>(array.data()),
          {array.shape(0), array.shape(1)},
          flat ? 1 : array.shape(2),
          array.strides(0),
          array.strides(1),
          flat ? 1 : array.strides(2)};
}

Pixels pixels_of(const py::handle& source, Size size, int64_t channels) {
  Pixels pixels;
  if (PyCapsule_IsValid(source.ptr(), "arrow_array")) {
    const void* array = PyCapsule_GetPointer(source.ptr(), "arrow_array");
    pixels = lent_by_pillow(*static_cast<const ArrowArray*>(array), size, channels);
  } else if (py::isinstance<py::bytes>(source)) {
    const Bytes bytes = bytes_in(source);
    pixels = in_rows(bytes.data(), std::ssize(bytes), size, channels, channels);
  } else if (py::isinstance<py::array>(source)) {
    pixels = in_array(py::reinterpret_borrow<py::array>(source));
  }
  if (pixels.size != size || pixels.channels != channels) {
    throw py::value_error("the source is not an image of the size and channels that were given");
  }
  return pixels;
}

py::array paint(const Painting& painting, const py::handle& source, const Palette& palette,
                const py::dtype& dtype, bool channels_last) {
  const Operations& operations = painting.operations;
  const Pixels pixels = pixels_of(source, operations.source(), painting.source_channels);
  const auto [height, width] = operations.size();
  const int64_t channels = painting.channels();
  if (channels != palette.channels()) throw py::value_error("the palette has other channels");
  py::array result(dtype, channels_last ? std::array{height, width, channels}
                                        : std::array{channels, height, width});
  const Canvas canvas(static_cast<std::byte*>(result.mutable_data()), operations.size(), palette,
                      channels_last);
  // The arguments keep the pixels alive, and nobody else has the result yet.
  without_gil([&] {
    thread_local Painter painter;
    painter.paint(pixels.part(painter.plan(operations)), canvas);
  });
  return result;
}

py::array paint_levels(const Painting& painting, const py::handle& source) {
  const auto unchanged = [](size_t channels) {
    return Palette({Element::uint8, 255, std::vector(channels, 0.0F), std::vector(channels, 1.0F)});
  };
  static const std::array palettes{unchanged(1), unchanged(2), unchanged(3), unchanged(4)};
  return paint(painting, source, palettes.at(painting.channels() - 1), py::dtype::of<uint8_t>(),
               true);
}

TypedPalette palette_of(const py::array& given) {
  const auto items = py::array::ensure(given, py::array::c_style);
  const auto* first = static_cast<const std::byte*>(items.data());
  return {std::make_shared<Palette>(items.shape(0), items.itemsize(),
                                    std::vector(first, first + items.nbytes())),
          items.dtype()};
}

void bind_operations(py::module_& module) {
  py::classh<Painting>(module, "Operations")
      .def(py::init([](int64_t height, int64_t width, int64_t channels) {
        if (std::min({height, width, channels}) < 1) throw py::value_error("the image is empty");
        Painting painting{{}, channels};
        painting.operations.reset({height, width});
        return painting;
      }))
      .def("crop", [](Painting& self, int64_t top, int64_t left, int64_t height,
                      int64_t width) { self.operations.add(Crop{{top, left, height, width}}); })
      .def("pad",
           [](Painting& self, int64_t left, int64_t top, int64_t right, int64_t bottom, int mode,
              const AnyFill& fill) {
             self.operations.add(
                 Pad{left, top, right, bottom, static_cast<PadMode>(mode), fill_of(fill)});
           })
      .def("flip", [](Painting& self, bool vertical) { self.operations.add(Flip{vertical}); })
      .def("resize",
           [](Painting& self, int64_t height, int64_t width, int interpolation, int order) {
             const Filter filter{static_cast<Interpolation>(interpolation),
                                 static_cast<PassOrder>(order)};
             self.operations.add(Resize{{height, width}, filter});
           })
      .def("effect",
           [](Painting& self, const BoundEffect& effect) { self.operations.add(effect.effect); })
      .def("erase",
           [](Painting& self, int64_t top, int64_t left, int64_t height, int64_t width,
              const AnyFill& fill) {
             self.operations.add(Erase{{top, left, height, width}, fill_of(fill)});
           })
      .def_property_readonly("height",
                             [](const Painting& self) { return self.operations.size().height; })
      .def_property_readonly("width",
                             [](const Painting& self) { return self.operations.size().width; })
      .def_property_readonly("channels", &Painting::channels)
      .def("__len__", [](const Painting& self) { return self.operations.list().size(); })
      .def(
          "paint",
          [](const Painting& self, const py::handle& source, const TypedPalette* palette,
             bool channels_last) {
            return palette ? paint(self, source, *palette->palette, palette->dtype, channels_last)
                           : paint_levels(self, source);
          },
          "source"_a, "palette"_a = nullptr, "channels_last"_a = false);
}

}  // namespace
}  // namespace image

void bind_painting(py::module_& module) {
  py::classh<image::TypedPalette>(module, "Palette").def(py::init(&image::palette_of));
  image::bind_operations(module);
}

}  // namespace batchloom
