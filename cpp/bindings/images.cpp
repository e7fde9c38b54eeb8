#include "batchloom/gather/image/images.h"

#include "batchloom/core/data_error.h"
#include "batchloom/gather/image/image_error.h"
#include "batchloom/gather/image/jpeg_index.h"
#include "bindings/python/from_threads.h"
#include "bindings/python/gil.h"
#include "bindings/views.h"

namespace batchloom {
namespace image {
namespace {

using namespace py::literals;

// They last as long as the caller's object.
Bytes bytes_in(const py::handle& object) {
  const auto bytes = object.cast<py::bytes>();
  const auto text = bytes.operator std::string_view();
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

py::bytes as_bytes(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

py::object as_text(const std::string& path) {
  return steal_or_raise(PyUnicode_DecodeFSDefault(path.c_str()));
}

std::string as_path(const py::handle& text) {
  return steal_or_raise(PyUnicode_EncodeFSDefault(text.ptr())).cast<std::string>();
}

// An object with the methods of `PillowDecoder`.
class PythonDecoder final : public GeneralDecoder {
 public:
  explicit PythonDecoder(const py::object& decoder)
      : try_decode_(decoder.attr("try_decode")), decode_(decoder.attr("decode")) {}

  std::optional<Image> try_decode(const Encoded& image, const std::string& damage) const override {
    std::optional<Image> result;
    with_python([&] {
      const py::object decoded = call(try_decode_, source_of(image), as_text(damage));
      if (!decoded.is_none()) result = image_of(decoded);
    });
    return result;
  }

  Image decode(const Encoded& image, const std::string& damage,
               const std::string& name) const override {
    return image_of(call(decode_, source_of(image), as_text(damage), as_text(name)));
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
                    array.strides(0), array.strides(1), array.strides(2), sample},
                   Box::all_of(size));
  }

  py::object try_decode_;
  py::object decode_;
};

template <class Enum>
Enum named(const std::string& name, std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw py::value_error("unknown name " + name);
  return static_cast<Enum>(found - names.begin());
}

void bind_sources(py::module_& module) {
  py::classh<EncodedImages>(module, "EncodedImages")
      // The bytes of one image, or its path if it is a file that has not been read.
      .def("read", [](const EncodedImages& self, int64_t row) -> py::object {
        try {
          // The source is never changed, and what it borrows is kept by the caller.
          const Encoded image = without_gil([&] { return self.read(row); });
          return image.path && image.bytes.empty() ? as_text(*image.path) : as_bytes(image.bytes);
        } catch (const ImageError& error) {
          throw FileError(self.name(row), error.what());
        }
      });

  // Strings are paths. Bytes are images, and are borrowed.
  py::classh<ListedImages, EncodedImages>(module, "ListedImages")
      .def(py::init([](const py::list& given) {
        std::vector<ListedImages::Item> items;
        items.reserve(given.size());
        for (const py::handle item : given) {
          if (py::isinstance<py::bytes>(item)) {
            items.emplace_back(bytes_in(item));
          } else {
            items.emplace_back(as_path(item));
          }
        }
        return ListedImages(std::move(items));
      }));

  using Strings = std::pair<ArrayView, std::shared_ptr<const Offsets>>;
  py::classh<JoinedImages, EncodedImages>(module, "JoinedImages")
      .def(py::init([](int64_t size, const Strings& images, const std::optional<Strings>& indexes) {
        std::optional<JoinedImages::Strings> own;
        if (indexes) own = {indexes->first, indexes->second};
        return JoinedImages(size, {images.first, images.second}, std::move(own));
      }));

  py::classh<TarImages, EncodedImages>(module, "TarImages")
      .def(py::init([](const py::str& path, const py::handle& members) {
        return TarImages(as_path(path), borrow<int64_t>(members));
      }));
  module.def("tar_header_digest",
             [](const py::bytes& header) { return TarImages::digest(bytes_in(header)); });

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
                          std::make_shared<PythonDecoder>(decoder));
          }),
          "column"_a, "chunks"_a, "decoder"_a, "mode"_a, "max_pixels"_a, "exif"_a, "cache_bytes"_a);

  using Sides = std::array<int64_t, 2>;
  using Bounds = std::array<double, 2>;
  py::classh<Images, Kernel>(module, "Images")
      .def(py::init([](std::shared_ptr<const Reader> reader, Sides size, const std::string& crop,
                       bool flip, int64_t shorter_side, Sides resize, int64_t padding, Bounds scale,
                       Bounds ratio, const std::string& interpolation, uint64_t view,
                       bool channels_last, const std::string& dtype, float white,
                       const std::vector<float>& means, const std::vector<float>& deviations) {
             const CropOptions options{
                 {size[0], size[1]},
                 named<Crop>(crop, {"center", "random", "random_resized"}),
                 flip,
                 shorter_side,
                 {resize[0], resize[1]},
                 padding,
                 scale,
                 ratio,
                 named<Interpolation>(interpolation, {"nearest", "bilinear", "bicubic"})};
             const auto element = named<Element>(
                 dtype, {"uint8", "uint16", "int32", "int64", "float16", "bfloat16", "float32"});
             PixelWriter writer({options.size, std::ssize(means), channels_last},
                                {element, white, means, deviations});
             return Images(std::move(reader), std::move(writer), options, view);
           }),
           "reader"_a, "size"_a, "crop"_a, "flip"_a, "shorter_side"_a, "resize"_a, "padding"_a,
           "scale"_a, "ratio"_a, "interpolation"_a, "view"_a, "channels_last"_a, "dtype"_a,
           "white"_a, "means"_a, "deviations"_a);
}

}  // namespace
}  // namespace image

void bind_images(py::module_& module) {
  module.attr("jpeg") = image::jpeg_library();
  image::bind_sources(module);
  image::bind_kernel(module);
}

}  // namespace batchloom
