#pragma once

#include "batchloom/core/memory.h"

namespace batchloom {

// The positions of `keys`, which must not be negative, by rising key and then by position. Takes
// time linear in the number of keys and in the bits of the largest.
Indices argsort(Indices keys);

}  // namespace batchloom
