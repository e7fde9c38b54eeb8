#pragma once

#include <span>
#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

struct LengthCount {
  int64_t length;
  int64_t count;
};

// The upper bounds of at most `buckets` buckets that give the exact minimum of padding when each
// sequence is padded to its bound. The histogram's lengths rise and its counts are positive.
std::vector<int64_t> fit_boundaries(std::span<const LengthCount> histogram, int64_t buckets);

}  // namespace batchloom
