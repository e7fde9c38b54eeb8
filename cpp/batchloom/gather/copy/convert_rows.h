// Copies of rows that convert them on the way. A misfit's index counts the rows that were given.
#pragma once

#include "batchloom/gather/copy/conversion.h"
#include "batchloom/gather/copy/rows.h"

namespace batchloom {

// Converts the rows that start at `sources` to consecutive places at `out`.
std::optional<Misfit> convert_rows(const Conversion& conversion, const RowLayout& layout,
                                   std::span<const std::byte* const> sources, std::byte* out,
                                   bool cached);

// Converts consecutive rows to places `out_stride` bytes apart.
std::optional<Misfit> convert_rows(const Conversion& conversion, const Rows& source, Range rows,
                                   std::byte* out, int64_t out_stride);

}  // namespace batchloom
