#pragma once

#include "batchloom/gather/image/operations.h"

namespace batchloom::image {

using Bounds = std::array<double, 2>;  // low, high

// The two versions of torchvision's transforms spend their random numbers differently.
enum class Dialect { v1, v2 };

// Where steps get their random numbers, and the few other numbers that torch rounds in its own way.
class Draws {
 public:
  virtual ~Draws() = default;

  virtual int64_t below(int64_t count) = 0;
  // From 0 up to, but without, 1.
  virtual double fraction() = 0;
  virtual double uniform(Bounds bounds) = 0;
  // A place, with a chance in proportion to its weight.
  virtual int64_t choose(std::span<const double> weights, Dialect dialect) = 0;
  // An erasure by noise, which the caller then moves to its place.
  virtual Erase noise(Size size) = 0;

  // Its last bits matter only if `exactly`.
  virtual double exp(double power, bool exactly) = 0;
  // The whole part of `linspace(0, end, count)[place]`.
  virtual int64_t whole_share(double end, int64_t count, int64_t place) = 0;
  virtual std::vector<float> blur_weights(int64_t count, double sigma, Dialect dialect) = 0;
};

}  // namespace batchloom::image
