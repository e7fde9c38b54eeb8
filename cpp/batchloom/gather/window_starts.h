#pragma once

#include "batchloom/gather/generated.h"

namespace batchloom {

inline int64_t window_start(const Selection& selection, int64_t entry) {
  return selection.windows[entry].begin;
}

// The frame of its sequence at which each entry begins.
using WindowStarts = GeneratedKey<int64_t, window_start>;

}  // namespace batchloom
