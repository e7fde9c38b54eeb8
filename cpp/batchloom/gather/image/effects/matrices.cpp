#include "batchloom/gather/image/effects/matrices.h"

#include <cmath>
#include <numbers>
#include <stdexcept>

namespace batchloom::image {
namespace {

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

// Python's `round(value, 15)` for a value from -1 to 1. It rounds the exact product with 10^15, so
// the error of the multiplication settles what looks like a tie.
double to_15_decimals(double value) {
  const double product = value * 1e15;
  const double error = std::fma(value, 1e15, -product);
  const bool false_tie = product - std::floor(product) == 0.5 && error != 0;
  return (false_tie ? product + std::copysign(0.5, error) : std::nearbyint(product)) / 1e15;
}

Point mapped(const Matrix& m, double x, double y) {
  return {m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]};
}

Matrix shifted(const Matrix& m, Point origin) {
  return {m[0], m[1], origin[0], m[3], m[4], origin[1]};
}

// Makes a linear map take `from` to `to`.
Matrix about(const Matrix& linear, Point from, Point to) {
  const auto [x, y] = mapped(linear, -from[0], -from[1]);
  return shifted(linear, {x + to[0], y + to[1]});
}

// How many whole pixels the corners of an image span along an axis, once mapped.
double span(const Matrix& m, double width, double height, int axis) {
  const auto [least, most] =
      std::minmax({mapped(m, 0, 0)[axis], mapped(m, width, 0)[axis], mapped(m, 0, height)[axis],
                   mapped(m, width, height)[axis]});
  return std::ceil(most) - std::floor(least);
}

}  // namespace

Warp rotation(Size size, double degrees, bool expand, std::optional<Point> centre) {
  const auto height = static_cast<double>(size.height);
  const auto width = static_cast<double>(size.width);
  const Point pivot = centre.value_or(Point{width / 2, height / 2});
  if (!std::isfinite(degrees) || !(std::abs(pivot[0]) + std::abs(pivot[1]) < 1e15)) {
    throw std::invalid_argument("a rotation's angle and centre must be finite");
  }
  degrees = std::fmod(degrees, 360);
  if (degrees < 0) degrees += 360;
  const double cosine = to_15_decimals(std::cos(-radians(degrees)));
  const double sine = to_15_decimals(std::sin(-radians(degrees)));
  const Matrix m = about({cosine, sine, 0, -sine, cosine, 0}, pivot, pivot);
  if (!expand) return {m, size};
  // Pillow transposes for a quarter turn about the middle, and so adds no pixel to an odd side.
  const bool transposed = !centre && (degrees == 90 || degrees == 270);
  const double new_width = transposed ? height : span(m, width, height, 0);
  const double new_height = transposed ? width : span(m, width, height, 1);
  return {shifted(m, mapped(m, -(new_width - width) / 2, -(new_height - height) / 2)),
          {static_cast<int64_t>(new_height), static_cast<int64_t>(new_width)}};
}

Matrix affine_matrix(Point centre, double degrees, Point shift, double scale, Point shear) {
  const double angle = radians(degrees);
  const double slant = std::tan(radians(shear[0]));
  const double tilt = radians(shear[1]);
  const double a = std::cos(angle - tilt) / std::cos(tilt);
  const double b = -std::cos(angle - tilt) * slant / std::cos(tilt) - std::sin(angle);
  const double c = std::sin(angle - tilt) / std::cos(tilt);
  const double d = -std::sin(angle - tilt) * slant / std::cos(tilt) + std::cos(angle);
  // The determinant is 1, so this is the inverse.
  return about({d / scale, -b / scale, 0, -c / scale, a / scale, 0},
               {centre[0] + shift[0], centre[1] + shift[1]}, centre);
}

}  // namespace batchloom::image
