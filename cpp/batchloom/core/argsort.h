#pragma once

#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// The positions of `keys`, which must not be negative, by rising key and then by position. Takes
// time linear in the number of keys and in the bits of the largest.
std::vector<int64_t> argsort(std::vector<int64_t> keys);

}  // namespace batchloom
