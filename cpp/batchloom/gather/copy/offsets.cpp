#include "batchloom/gather/copy/offsets.h"

#include <new>

#include "batchloom/core/data_error.h"

namespace batchloom {

Offsets::Offsets(std::string column, std::vector<Chunk> chunks)
    : column_(std::move(column)),
      chunks_(std::move(chunks)),
      only_(chunks_.size() == 1 ? chunks_.data() : nullptr) {
  for (const Chunk& chunk : chunks_) index_.append(chunk.rows);
}

int64_t Offsets::total(const Selection& selection, int64_t entries) const {
  int64_t sum = 0;
  for_each_row(std::span(selection.rows).first(entries), [&](const Found& row) {
    // Rows may repeat, and a sum that wrapped round would size a buffer too small.
    if (__builtin_add_overflow(sum, row.values.size(), &sum)) throw std::bad_alloc();
  });
  return sum;
}

void Offsets::refuse(int64_t row, Range values, int64_t count) const {
  throw DataError(DataError::Kind::value, column_ + ": the offsets of row " + std::to_string(row) +
                                              " are " + std::to_string(values.begin) + " and " +
                                              std::to_string(values.end) +
                                              ", but they must not fall, or leave its " +
                                              std::to_string(count) + " values");
}

void Offsets::refuse_change(int64_t row) const {
  throw DataError(DataError::Kind::value, column_ + ": the offsets of row " + std::to_string(row) +
                                              " have changed since the loader read them");
}

}  // namespace batchloom
