#pragma once

#include <span>

#include "batchloom/core/interrupt.h"
#include "batchloom/core/random.h"

namespace batchloom {

// Shuffles each run of items for which `size_of` is equal. Such items can trade places in a packing
// without changing its shape, which is how a fixed pattern gets new contents each epoch.
template <class SizeOf>
void shuffle_ties(std::span<int64_t> items, const SizeOf& size_of, Key key) {
  for (int64_t run = 0, i = 1; i < std::ssize(items); ++i) {
    allow_interrupt(i);
    if (size_of(items[i]) != size_of(items[run])) run = i;
    std::swap(items[i], items[run + key.below(i - run + 1, i)]);
  }
}

}  // namespace batchloom
