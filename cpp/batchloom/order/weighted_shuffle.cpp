#include "batchloom/order/weighted_shuffle.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "batchloom/core/argsort.h"
#include "batchloom/core/interrupt.h"

namespace batchloom {
namespace {

constexpr int kMantissaBits = 36;  // with 12 of exponent, four passes of the sort
constexpr int64_t kNever = (int64_t{1} << (kMantissaBits + 12)) - 1;

// An integer that orders as wait / weight does. That quotient can overflow a double, so the
// weight's exponent is taken out first (frexp is exact) and subtracted as an integer.
int64_t arrival(double wait, double weight) {
  if (weight == 0) return kNever;
  int exponent = 0;
  const double mantissa = std::frexp(weight, &exponent);
  const int64_t quotient = std::bit_cast<int64_t>(wait / mantissa) >> (52 - kMantissaBits);
  return quotient + (int64_t{1024 - exponent} << kMantissaBits);
}

}  // namespace

RowReader WeightedShuffle::reader(Key seed, int64_t epoch) const {
  const Key key = seed.child(epoch);
  Indices arrivals(weights_.size());
  for (int64_t row = 0; row < std::ssize(weights_); ++row) {
    allow_interrupt(row);
    arrivals[row] = arrival(exponential(key, row), weights_[row]);
  }
  Indices drawn = argsort(std::move(arrivals));
  drawn.resize(draws_);
  drawn.shrink_to_fit();
  return [drawn = std::move(drawn)](int64_t first, std::span<int64_t> rows) {
    std::copy_n(drawn.begin() + first, rows.size(), rows.begin());
  };
}

}  // namespace batchloom
