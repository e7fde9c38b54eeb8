// The number that a batch holds for a sample.
#pragma once

#include <vector>

#include "batchloom/core/simd.h"

namespace batchloom::image {

enum class Element { uint8, uint16, int32, int64, float16, bfloat16, float32 };

// Real divisions, in torchvision's order, so that every bit agrees with it.
BATCHLOOM_INLINE inline float normalise(float sample, float white, float mean, float deviation) {
  return (sample / white - mean) / deviation;
}

// An integer is the sample itself. A float is normalised as float32, and then rounded.
struct Levels {
  Element element = Element::uint8;
  float white = 255;
  std::vector<float> means;  // one for each channel
  std::vector<float> deviations;

  int64_t item_bytes() const;

  // Throws ImageError if the element is an integer that cannot hold the sample.
  void write(double sample, int64_t channel, std::byte* out) const;
};

}  // namespace batchloom::image
