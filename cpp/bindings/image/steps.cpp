// The steps of an augmentation, as values that Python puts together.
#include "batchloom/gather/image/steps.h"

#include "bindings/effects.h"
#include "bindings/image/painting.h"

namespace batchloom {
namespace image {
namespace {

// The forms in which Python gives a `Size`, a `Filter` and a `Resampling`.
using Lengths = std::array<int64_t, 2>;
using FilterNumbers = std::array<int, 2>;
using ResamplingNumbers = std::pair<int, Colour>;

Size size_from(Lengths lengths) { return {lengths[0], lengths[1]}; }

Filter filter_from(FilterNumbers numbers) {
  return {static_cast<Interpolation>(numbers[0]), static_cast<PassOrder>(numbers[1])};
}

Resampling resampling_from(const ResamplingNumbers& numbers) {
  return {static_cast<Interpolation>(numbers.first), numbers.second};
}

void bind_geometric_steps(py::classh<Step>& step) {
  step.def_static("flip", [](bool vertical) { return Step{Flip{vertical}}; });
  step.def_static(
      "pad", [](std::array<int64_t, 4> sides, Lengths at_least, int mode, const AnyFill& fill) {
        const auto [left, top, right, bottom] = sides;
        const Pad pad{left, top, right, bottom, static_cast<PadMode>(mode), fill_of(fill)};
        return Step{PadToFit{pad, size_from(at_least)}};
      });
  step.def_static("center_crop", [](Lengths size, const AnyFill& fill) {
    return Step{CenterCrop{size_from(size), fill_of(fill)}};
  });
  step.def_static("random_crop", [](Lengths size, int dialect) {
    return Step{RandomCrop{size_from(size), static_cast<Dialect>(dialect)}};
  });
  step.def_static("resize", [](Lengths size, FilterNumbers filter) {
    return Step{Resize{size_from(size), filter_from(filter)}};
  });
  step.def_static("resize_to_fit", [](int64_t shorter, int64_t longest, FilterNumbers filter) {
    return Step{ResizeToFit{shorter, longest, filter_from(filter)}};
  });
  step.def_static("random_resized_crop", [](Lengths size, FilterNumbers filter, Bounds scale,
                                            Bounds log_ratio, Bounds ratio) {
    return Step{
        RandomResizedCrop{{size_from(size), filter_from(filter)}, {scale, log_ratio}, ratio}};
  });
  step.def_static("random_rotation", [](Bounds degrees, bool expand, std::optional<Point> centre,
                                        const ResamplingNumbers& resampling) {
    return Step{RandomRotation{degrees, expand, centre, resampling_from(resampling)}};
  });
  step.def_static("random_affine",
                  [](Bounds degrees, std::optional<Point> shift, std::optional<Bounds> scale,
                     std::optional<Bounds> shear_x, std::optional<Bounds> shear_y,
                     std::optional<Point> centre, const ResamplingNumbers& resampling) {
                    return Step{RandomAffine{degrees, shift, scale, shear_x, shear_y, centre,
                                             resampling_from(resampling)}};
                  });
}

void bind_level_steps(py::classh<Step>& step) {
  step.def_static("effect", [](const BoundEffect& bound) { return Step{bound.effect}; });
  step.def_static("color_jitter", [](const std::array<std::optional<Bounds>, 4>& factors) {
    return Step{ColorJitter{factors}};
  });
  step.def_static("random_box_blur", [](Bounds sigma) { return Step{RandomBoxBlur{sigma}}; });
  step.def_static("random_blur", [](Lengths kernel, Bounds sigma, int dialect) {
    return Step{RandomBlur{size_from(kernel), sigma, static_cast<Dialect>(dialect)}};
  });
  step.def_static(
      "random_erasing", [](Bounds scale, Bounds log_ratio, const std::optional<AnyFill>& fill) {
        return Step{
            RandomErasing{{scale, log_ratio}, fill ? std::optional(fill_of(*fill)) : std::nullopt}};
      });
  step.def_static("distortion", [](int kind, std::vector<double> magnitudes,
                                   std::optional<int64_t> bin, bool relative,
                                   const ResamplingNumbers& resampling, int dialect) {
    return Step{Distortion{static_cast<Distortion::Kind>(kind), std::move(magnitudes), bin,
                           relative, resampling_from(resampling), static_cast<Dialect>(dialect)}};
  });
}

void bind_choices(py::classh<Step>& step) {
  step.def_static("random_apply", [](double chance, Steps steps) {
    return Step{RandomApply{chance, std::move(steps)}};
  });
  step.def_static(
      "random_choice", [](std::vector<Steps> branches, std::vector<double> weights, int dialect) {
        return Step{
            RandomChoice{std::move(branches), std::move(weights), static_cast<Dialect>(dialect)}};
      });
  step.def_static("sub_policy", [](const Step& first, const Step& second) {
    return Step{SubPolicy{{std::get<RandomApply>(first.kind), std::get<RandomApply>(second.kind)}}};
  });
}

}  // namespace
}  // namespace image

void bind_steps(py::module_& module) {
  py::classh<image::Step> step(module, "Step");
  image::bind_geometric_steps(step);
  image::bind_level_steps(step);
  image::bind_choices(step);
}

}  // namespace batchloom
