// The weights of a resize along one axis. They equal Pillow's, and pixels depend on the order of
// each operation on them, so none may change.
#pragma once

#include <span>
#include <vector>

#include "batchloom/gather/image/pixels.h"

namespace batchloom::image {

enum class Interpolation { nearest, bilinear, bicubic, lanczos, box, hamming };

// 8-bit samples are weighed in fixed point, with this many bits of fraction.
constexpr int kWeightBits = 22;

// For some places of a resized axis, the consecutive places of the source that each one sums.
class Taps {
 public:
  // For the places `wanted` of an axis that goes from the length `from` to the length `to`.
  Taps(int64_t from, int64_t to, Range wanted, Interpolation interpolation, Sample sample);

  // Whether the length stays, so that there is nothing to sum.
  bool identity() const { return firsts_.empty(); }

  // The places of the source that are read. `first` counts from its beginning.
  Range source() const { return source_; }

  int64_t size() const { return std::ssize(firsts_); }
  int64_t first(int64_t place) const { return firsts_[place] - source_.begin; }
  std::span<const double> weights(int64_t place) const { return own(weights_, place); }
  std::span<const std::int32_t> fixed_weights(int64_t place) const { return own(fixed_, place); }

 private:
  void pick_nearest(int64_t from, double scale, Range wanted, Sample sample);
  void weigh(int64_t from, double scale, Range wanted, Interpolation interpolation);

  template <class T>
  std::span<const T> own(const std::vector<T>& all, int64_t place) const {
    return {all.data() + offsets_[place], all.data() + offsets_[place + 1]};
  }

  Range source_;
  std::vector<int64_t> firsts_;
  std::vector<int64_t> offsets_;  // into the weights
  std::vector<double> weights_;
  std::vector<std::int32_t> fixed_;
};

}  // namespace batchloom::image
