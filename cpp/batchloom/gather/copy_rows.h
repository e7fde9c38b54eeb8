#pragma once

#include <span>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Copies `row_bytes` from each source to consecutive places at `out`.
void copy_rows(std::span<const std::byte* const> sources, int64_t row_bytes, std::byte* out);

}  // namespace batchloom
