#pragma once

#include "batchloom/order/mixer.h"
#include "batchloom/order/part_queues.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Draws each whole batch from one part of a concatenation, which is chosen by weight.
class MixedBatches final : public Plan {
 public:
  MixedBatches(std::span<const int64_t> part_sizes, std::span<const double> weights, int64_t draws,
               int64_t batch_size, Mixer::Spread spread)
      : queues_(part_sizes, true),
        full_mixer_(weights, draws / batch_size, spread, 1),
        short_mixer_(weights, 1, Mixer::Spread::regular, 1),
        draws_(draws),
        batch_size_(batch_size) {}

  int64_t steps() const override { return divide_up(draws_, batch_size_); }

  Schedule schedule(Key seed, int64_t epoch) const override {
    require_countable(epoch, draws_);
    return [this, epoch, keys = MixKeys(seed, true)](int64_t step, Selection& selection) {
      const int64_t short_size = draws_ % batch_size_;
      const bool full = step < draws_ / batch_size_;
      const int64_t part = full ? full_mixer_.turn_at(keys.turns, epoch, step).part
                                : short_mixer_.turn_at(keys.other, epoch, 0).part;
      const int64_t consumed =
          full_mixer_.turns_before(keys.turns, epoch, step, part) * batch_size_ +
          short_mixer_.turns_before(keys.other, epoch, 0, part) * short_size;
      selection.rows.resize(full ? batch_size_ : short_size);
      queues_.read(keys.queues, part, consumed, selection.rows);
    };
  }

  std::vector<ShapeClass> shape_classes() const override {
    const int64_t most = std::min(batch_size_, draws_);
    return {{most, most, steps(), {}}};
  }

 private:
  PartQueues queues_;
  // The epochs' short last batches take turns of their own, so each kind of turn has one size.
  Mixer full_mixer_;
  Mixer short_mixer_;
  int64_t draws_;
  int64_t batch_size_;
};

}  // namespace batchloom
