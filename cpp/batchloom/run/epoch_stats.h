#pragma once

#include "batchloom/run/epoch.h"

namespace batchloom {

struct CountedColumn {
  std::span<const int64_t> lengths;  // may be empty if every entry has a window
  int64_t pad_multiple = 1;
  int64_t shift = 0;

  int64_t length(int64_t row) const { return lengths.empty() ? 0 : lengths[row]; }
};

// What an epoch holds over all its ranks, found without reading any payload.
struct EpochStats {
  struct Frames {
    int64_t real = 0;
    int64_t padded = 0;
    int64_t most_padded = 0;  // in one batch
    int64_t widest = 0;
  };

  struct PartCounts {
    int64_t entries = 0;
    std::vector<int64_t> frames;  // real ones, for each ragged column
  };

  struct ClassCounts {
    int64_t entries = 0;
    int64_t batches = 0;
  };

  int64_t batches = 0;
  int64_t lines = 0;
  int64_t fewest_lines = 0;
  int64_t most_lines = 0;
  int64_t filler = 0;  // entries
  int64_t distinct_rows = 0;
  std::vector<Frames> frames;  // for each ragged column
  // These leave filler out.
  std::vector<PartCounts> parts;
  std::vector<ClassCounts> classes;  // up to the last shape class that has a batch
};

// `part_sizes` add up to `rows`, or are empty.
EpochStats count_epoch(const Epoch& epoch, int64_t rows, std::span<const CountedColumn> columns,
                       std::span<const int64_t> part_sizes);

}  // namespace batchloom
