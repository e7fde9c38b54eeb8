#include "batchloom/plan/chunks/corpus.h"

#include <algorithm>
#include <array>
#include <bit>

#include "batchloom/core/data_error.h"
#include "batchloom/core/progress.h"

namespace batchloom {

Corpus::Corpus(std::string column, std::span<const OffsetArray> chunks, Range rows, int64_t block)
    : column_(std::move(column)),
      first_row_(rows.begin),
      rows_(rows.size()),
      block_(block),
      blocks_(divide_up(rows_, block)) {
  for (int64_t start = 0; const OffsetArray& offsets : chunks) {
    const Range own{std::max<int64_t>(rows.begin - start, 0),
                    std::min(rows.end - start, offsets.rows)};
    if (own.size() > 0) {
      const int64_t first = start + own.begin - rows.begin;
      const Range frames{offsets[own.begin], offsets[own.end]};
      if (frames.begin < 0 || frames.end < frames.begin || frames.end > offsets.values) {
        refuse({first, first + own.size()});
      }
      chunks_.push_back({first, offsets, own.begin - first, frames.begin - frames_});
      frames_ += frames.size();
    }
    start += offsets.rows;
  }

  // In stored order, which also brings the offsets from the disk faster than a shuffle would.
  uint64_t digest = 0;
  std::array<int64_t, 256> buffer{};
  for (int64_t first = 0; first < blocks_; first += std::ssize(buffer)) {
    note_turn("reading the lengths", first + std::ssize(buffer) - 1, blocks_);
    for (const int64_t size : sizes_from(first, buffer)) {
      digest = std::rotl((digest + static_cast<uint64_t>(size) + 1) * 0x9e3779b97f4a7c15, 29);
    }
  }
  digest_ = digest;
}

std::span<int64_t> Corpus::sizes_from(int64_t first, std::span<int64_t> buffer) const {
  const auto sizes = buffer.first(std::min<int64_t>(std::ssize(buffer), blocks_ - first));
  const Range rows{rows_of(first).begin, rows_of(first + std::ssize(sizes) - 1).end};
  // Copies, which a write to `sizes` cannot be taken to change.
  const Chunk chunk = chunk_of(rows.begin);
  const int64_t block = block_;
  const int64_t frames = frames_;
  if (chunk_of(rows.end).first_row != chunk.first_row || rows.end == rows_) {
    for (int64_t& size : sizes) size = frames_of(rows_of(first++)).size();
    return sizes;
  }
  // How many rows ahead to prefetch. The hardware's own prefetching stops at each page.
  const int64_t ahead = block * 64;
  int64_t row = rows.begin;
  int64_t start = chunk.start_of(row);
  for (int64_t& size : sizes) {
    row += block;
    chunk.offsets.prefetch(std::min(row + chunk.row_lead + ahead, chunk.offsets.rows));
    const int64_t end = chunk.start_of(row);
    if (start < 0 || end < start || end > frames) refuse({row - block, row});
    size = end - start;
    start = end;
  }
  return sizes;
}

int64_t Corpus::row_at(Range rows, int64_t frame) const {
  int64_t row = rows.begin;
  for (int64_t span = rows.size(); span > 1; span -= span / 2) {
    row += start_of(row + span / 2) <= frame ? span / 2 : 0;
  }
  return row;
}

// A frame of one sequence at each end, and between them the shortest there are.
int64_t Corpus::most_sequences(int64_t length, int64_t copies) const {
  constexpr int64_t kLongestCounted = 1 << 16;  // longer ones count as this long
  std::vector<int64_t> counts(std::min(length, kLongestCounted) + 1);
  for (int64_t row = 0; row < rows_; ++row) {
    note_turn("finding the fullest line", row, rows_);
    ++counts[std::min<int64_t>(frames_of({row, row + 1}).size(), std::ssize(counts) - 1)];
  }
  int64_t most = std::min<int64_t>(length, 2);
  for (int64_t size = 1, room = length - most; size < std::ssize(counts); ++size) {
    const auto taken =
        static_cast<int64_t>(std::min<int128_t>(int128_t{counts[size]} * copies, room / size));
    most += taken;
    room -= taken * size;
  }
  return static_cast<int64_t>(std::min<int128_t>(most, int128_t{rows_ - counts[0]} * copies));
}

void Corpus::refuse(Range rows) const {
  const std::string first = std::to_string(first_row_ + rows.begin);
  const std::string last = std::to_string(first_row_ + rows.end - 1);
  throw DataError(DataError::Kind::value,
                  column_ + ": the offsets of " +
                      (rows.size() == 1 ? "row " + first : "rows " + first + " to " + last) +
                      " are damaged: they fall, leave the values, or have changed since the loader "
                      "read them");
}

}  // namespace batchloom
