#pragma once

#include "batchloom/order/blend.h"
#include "batchloom/plan/chunks/corpora.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Sequences shuffled, laid end to end and cut into lines, which are shuffled in turn.
//
// Without a blend there is one part, an epoch is one pass over it, and its last line is padded.
// With one, each part's passes lie end to end too, so no line is padded. A line belongs to the pass
// in which it begins, and the one that runs over a pass's end comes last.
class Chunks final : public Plan {
 public:
  struct Settings {
    int64_t batch_size;
    int64_t length;
    // The frames that shifted columns need before and after a line.
    int64_t before;
    int64_t after;
    bool shuffle;
    int64_t skipped;     // without a blend: lines that the epoch lacks at its start
    int64_t first_pass;  // with one: the number of each part's first pass
  };

  Chunks(std::shared_ptr<const Corpora> corpora, std::shared_ptr<const Blend> blend,
         Settings settings);

  int64_t steps() const override { return divide_up(lines_, settings_.batch_size); }
  Schedule schedule(Key seed, int64_t epoch) const override;
  void prepare(Key seed, int64_t epoch, int64_t step) const override;
  ShardingRules sharding() const override;
  std::vector<ShapeClass> shape_classes() const override;

 private:
  // Where a line begins.
  struct Start {
    int64_t part;
    uint64_t first_pass;  // of the passes that lie end to end
    int64_t passes;       // of those, before its own
    int64_t frame;        // in its own
    bool late;            // whether half of that pass's lines have come
  };

  int64_t lines_in(int64_t step) const;
  Blend::Draws draws(Key seed, int64_t epoch) const;
  Corpora::PassName name_of(Key seed, const Start& start, int64_t passes) const;
  Start locate(Key seed, int64_t part, int64_t first_pass, int64_t turn) const;
  void add_line(Key seed, const Start& start, Selection& selection) const;

  std::shared_ptr<const Corpora> corpora_;
  std::shared_ptr<const Blend> blend_;
  Settings settings_;
  int64_t lines_;
  mutable std::atomic<int64_t> fullest_line_ = -1;  // in sequences, once it is asked for
};

}  // namespace batchloom
