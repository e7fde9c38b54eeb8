#pragma once

#include <span>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

constexpr int64_t kRowsAtOnce = 1024;  // whose addresses a kernel collects before it copies them
constexpr int64_t kStaysCached = 512 << 10;  // the bytes of a column that counts as `cached`

// Copies `row_bytes` from each source to consecutive places at `out`. Prefetching only costs time
// if the sources are `cached` already.
void copy_rows(std::span<const std::byte* const> sources, int64_t row_bytes, std::byte* out,
               bool cached);

// Copies `count` runs of `bytes` each. Runs lie a stride apart on both sides, and a source stride
// of 0 repeats one run.
void copy_spaced(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride,
                 int64_t count, int64_t bytes);

}  // namespace batchloom
