// float16 and bfloat16 to and from float, in arithmetic without branches, so that loops vectorise
// on every processor. Both round to the nearest value, and ties to the even one.
#pragma once

#include <bit>

#include "batchloom/core/simd.h"

namespace batchloom {

// Not `?:`, around which the compiler would branch to skip arithmetic on floats.
template <class Word>
BATCHLOOM_INLINE inline Word blend(bool condition, Word if_true, Word if_false) {
  const Word mask = Word{0} - condition;
  return (if_true & mask) | (if_false & ~mask);
}

constexpr uint32_t kFloatSign = 0x8000'0000;
constexpr uint32_t kFloatInfinity = 0x7F80'0000;

// The upper half of a float.
struct BFloat16 {
  BATCHLOOM_INLINE static float widen(uint32_t half) { return std::bit_cast<float>(half << 16); }

  BATCHLOOM_INLINE static std::uint16_t narrow(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = (word + 0x7FFF + (word >> 16 & 1)) >> 16;
    return static_cast<std::uint16_t>((word & ~kFloatSign) > kFloatInfinity ? 0x7FC0 : rounded);
  }
};

// IEEE 754's binary16: a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction.
struct Float16 {
  static constexpr int kDropped = 23 - 10;  // bits of a float's fraction
  static constexpr uint32_t kRebias = (127 - 15) << 23;
  static constexpr uint32_t kInfinity = 0x7C00;
  static constexpr uint32_t kLeastNormal = 0x0400;

  BATCHLOOM_INLINE static float widen(uint32_t half) {
    const uint32_t size = half & 0x7FFF;
    const uint32_t normal = (size << kDropped) + (size < kInfinity ? kRebias : 2 * kRebias);
    const float subnormal = static_cast<float>(static_cast<std::int32_t>(size)) * 0x1p-24F;
    const uint32_t word = blend(size < kLeastNormal, std::bit_cast<uint32_t>(subnormal), normal);
    return std::bit_cast<float>(word | (half & 0x8000) << 16);
  }

  BATCHLOOM_INLINE static std::uint16_t narrow(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t size = word & ~kFloatSign;
    const uint32_t normal = (size - kRebias + 0xFFF + (size >> kDropped & 1)) >> kDropped;
    // Floats just above 0.5 lie 2^-24 apart, as subnormal halves do, so the sum does the rounding.
    const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) & 0x7FF;
    const uint32_t quiet_nan = 0x7E00 | (size >> kDropped & 0x3FF);
    uint32_t half = normal < kInfinity ? normal : kInfinity;
    half = blend(size < kRebias + (kLeastNormal << kDropped), subnormal, half);
    half = blend(size > kFloatInfinity, quiet_nan, half);
    return static_cast<std::uint16_t>(half | (word & kFloatSign) >> 16);
  }
};

}  // namespace batchloom
