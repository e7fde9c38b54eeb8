// Arrays that describe the selection itself, with one value an entry.
#pragma once

#include "batchloom/gather/kernel.h"

namespace batchloom {

template <class T, T (*kValue)(const Selection&, int64_t entry)>
class GeneratedKey final : public Kernel {
 public:
  void measure(const Selection& selection, std::span<Array> arrays) const override {
    arrays[0].shape = {selection.size()};
  }

  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override {
    T* out = arrays[0].data<T>();
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      out[entry] = kValue(selection, entry);
    }
  }

  void add_sources(const Selection&, Sources&) const override {}
};

inline int64_t row_number(const Selection& selection, int64_t entry) {
  return selection.is_filler(entry) ? -1 : selection.rows[entry];
}
inline bool is_valid(const Selection& selection, int64_t entry) {
  return !selection.is_filler(entry);
}
inline bool is_reset(const Selection& selection, int64_t entry) { return selection.resets[entry]; }
inline int64_t window_start(const Selection& selection, int64_t entry) {
  return selection.windows[entry].begin;
}

using RowNumbers = GeneratedKey<int64_t, row_number>;
using Validity = GeneratedKey<bool, is_valid>;
using Resets = GeneratedKey<bool, is_reset>;
using WindowStarts = GeneratedKey<int64_t, window_start>;

}  // namespace batchloom
