#include "batchloom/core/random.h"

#include <bit>

namespace batchloom {
namespace {

// The logarithm of a positive normal number, to a relative error below 1e-12. Unlike libm's it uses
// only operations that IEEE 754 rounds exactly, so every platform gets the same bits.
double portable_log(double value) {
  constexpr double kLn2 = 0x1.62e42fefa39efp-1;
  constexpr auto kRootHalfBits = std::bit_cast<int64_t>(0x1.6a09e667f3bcdp-1);

  // value = mantissa * 2^exponent, with the mantissa in [sqrt(1/2), sqrt(2)).
  const auto bits = std::bit_cast<int64_t>(value);
  const int64_t exponent = (bits - kRootHalfBits) >> 52;
  const auto mantissa = std::bit_cast<double>(bits - (exponent << 52));

  // log(m) = 2 atanh(s) = 2 (s + s^3 / 3 + s^5 / 5 + ...)
  const double s = (mantissa - 1) / (mantissa + 1);
  double series = 0;
  for (int odd = 15; odd > 0; odd -= 2) series = series * (s * s) + 1.0 / odd;
  return static_cast<double>(exponent) * kLn2 + 2 * s * series;
}

}  // namespace

double exponential(Key key, uint64_t position) { return -portable_log(key.unit(position)); }

}  // namespace batchloom
