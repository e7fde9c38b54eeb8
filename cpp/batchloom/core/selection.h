#pragma once

#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// What one batch is made of: a plan writes it, and columns read it.
struct Selection {
  std::vector<int64_t> rows;

  int64_t size() const { return std::ssize(rows); }
};

}  // namespace batchloom
