#pragma once

#include "batchloom/order/mixer.h"
#include "batchloom/order/part_queues.h"
#include "batchloom/plan/detail/packed_lines.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Packs each part of a concatenation by itself, and draws lines from the parts by weight.
//
// A line is a run of slots. Slots of like size form a pool, any of whose entries fits into any of
// its slots. Each pass over a part permutes its pools, so a line's contents are found directly,
// however many passes a small part makes in an epoch.
class MixedPacked final : public Plan {
 public:
  struct Settings {
    OverlongPolicy policy;
    int64_t batch_size;
    int64_t batches;
    bool shuffle;
    Mixer::Spread spread;
  };

  // The lengths are borrowed for the life of the plan.
  MixedPacked(std::span<const int64_t> lengths, std::span<const int64_t> part_sizes,
              std::span<const double> weights, Settings settings);

  int64_t steps() const override { return settings_.batches; }
  Schedule schedule(Key seed, int64_t epoch) const override;
  std::vector<ShapeClass> shape_classes() const override;

  // How many sequences or windows each part has to draw from. None if its weight is 0.
  const std::vector<int64_t>& part_entries() const { return part_entries_; }

 private:
  int64_t line_count() const { return std::ssize(line_starts_) - 1; }
  void add_part(Range rows);
  void fill_line(Key pass_key, int64_t line, std::vector<PackedEntry>& entries) const;

  std::span<const int64_t> lengths_;
  Settings settings_;
  Mixer mixer_;
  std::optional<PartQueues> queues_;  // of lines
  PackedEntries entries_;
  Positions pooled_;          // entries, pool after pool
  Positions pool_starts_{0};  // in `pooled_`
  Positions
      slots_;  // line after line: where in `pooled_` the entry is that was first packed in each
  Positions line_starts_{0};  // in `slots_`
  std::vector<int64_t> part_entries_;
};

}  // namespace batchloom
