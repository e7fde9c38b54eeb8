// Operations on the levels of 8-bit images, with their values already drawn.
#include "bindings/effects.h"

#include "batchloom/gather/image/effects/matrices.h"
#include "bindings/python/gil.h"

namespace batchloom {
namespace {

using Shape = std::array<int64_t, 2>;

template <class Kind, class... Values>
BoundEffect effect_of(Values... values) {
  return {Kind{std::move(values)...}};
}

BoundEffect warp_of(image::Warp warp, int interpolation, image::Colour fill) {
  warp.interpolation = static_cast<image::Interpolation>(interpolation);
  warp.fill = fill;
  return {warp};
}

Vector<std::uint8_t> applied(const BoundEffect& self, const Vector<std::uint8_t>& array) {
  if (array.ndim() != 3) throw py::value_error("expected an array of (height, width, channels)");
  const image::Pixels pixels{array.data(),     {array.shape(0), array.shape(1)},
                             array.shape(2),   array.strides(0),
                             array.strides(1), array.strides(2)};
  // The call's argument keeps the array alive.
  const image::Image image = without_gil([&] { return apply_effect(self.effect, pixels); });
  const image::Pixels& out = image.pixels();
  return Vector<std::uint8_t>({out.size.height, out.size.width, out.channels}, out.first);
}

}  // namespace

void bind_effects(py::module_& module) {
  py::classh<BoundEffect>(module, "Effect")
      .def_static("brightness", &effect_of<image::Brightness, float>)
      .def_static("contrast", &effect_of<image::Contrast, float>)
      .def_static("saturation", &effect_of<image::Saturation, float>)
      .def_static("sharpness", &effect_of<image::Sharpness, float>)
      .def_static("hue",
                  [](int shift) { return effect_of<image::Hue>(static_cast<std::uint8_t>(shift)); })
      .def_static("grey", &effect_of<image::Grey, int64_t>)
      .def_static("equalize", &effect_of<image::Equalize>)
      .def_static("autocontrast", &effect_of<image::AutoContrast>)
      .def_static("posterize", &effect_of<image::Posterize, int>)
      .def_static("solarize",
                  [](double threshold) { return BoundEffect{image::Solarize::from(threshold)}; })
      .def_static("solarize_add", &effect_of<image::SolarizeAdd, int, int>)
      .def_static("box_blur", &effect_of<image::BoxBlur, float>)
      .def_static("blur", &effect_of<image::Blur, std::vector<float>, std::vector<float>>)
      .def_static(
          "warp",
          [](const image::Matrix& matrix, Shape size, int interpolation, image::Colour fill) {
            return warp_of({matrix, {size[0], size[1]}}, interpolation, fill);
          })
      .def_static("rotate",
                  [](Shape size, double degrees, bool expand, std::optional<image::Point> centre,
                     int interpolation, image::Colour fill) {
                    return warp_of(image::rotation({size[0], size[1]}, degrees, expand, centre),
                                   interpolation, fill);
                  })
      .def("size_after",
           [](const BoundEffect& self, Shape size) {
             const auto [height, width] = size_after(self.effect, {size[0], size[1]});
             return std::pair(height, width);
           })
      .def("apply", &applied);
}

}  // namespace batchloom
