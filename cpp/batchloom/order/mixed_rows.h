#pragma once

#include "batchloom/order/mixer.h"
#include "batchloom/order/order.h"
#include "batchloom/order/part_queues.h"

namespace batchloom {

// Draws from the parts of a concatenation by weight, each part through its own queue.
class MixedRows final : public Order {
 public:
  MixedRows(std::span<const int64_t> part_sizes, std::span<const double> weights, int64_t draws,
            int64_t batch_size, Mixer::Spread spread, bool shuffle)
      : queues_(part_sizes, shuffle),
        mixer_(weights, draws, spread, batch_size),
        draws_(draws),
        shuffle_(shuffle) {}

  int64_t size() const override { return draws_; }

  RowReader reader(Key seed, int64_t epoch) const override {
    require_countable(epoch, draws_);
    return [this, epoch, keys = MixKeys(seed, shuffle_)](int64_t first, std::span<int64_t> rows) {
      mixer_.draw(keys.turns, epoch, first, rows, [&](int64_t part, int64_t turn, auto drawn) {
        queues_.read(keys.queues, part, turn, drawn);
      });
    };
  }

 private:
  PartQueues queues_;
  Mixer mixer_;
  int64_t draws_;
  bool shuffle_;
};

}  // namespace batchloom
