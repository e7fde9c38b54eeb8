#pragma once

#include <memory>

#include "batchloom/order/blend.h"
#include "batchloom/order/order.h"
#include "batchloom/order/part_queues.h"
#include "batchloom/order/shuffled.h"

namespace batchloom {

// The rows that a blend draws from the parts of a concatenation, each part through its own queue.
class BlendedRows final : public Order {
 public:
  // With `first_epoch` there is one part, whose passes are the epochs of `Shuffled` from that one.
  BlendedRows(std::shared_ptr<const Blend> blend, std::span<const int64_t> part_sizes, bool shuffle,
              std::optional<int64_t> first_epoch)
      : blend_(std::move(blend)),
        queues_(part_sizes, shuffle),
        shuffle_(shuffle),
        first_epoch_(shuffle ? first_epoch : std::nullopt) {}

  int64_t size() const override { return blend_->size(); }

  RowReader reader(Key seed, int64_t epoch) const override {
    return [this, seed, key = MixKeys(seed, shuffle_).queues,
            draws = Blend::Draws(*blend_, seed, epoch)](int64_t first, std::span<int64_t> rows) {
      draws.draw(first, rows, [&](int64_t part, int64_t turn, std::span<int64_t> drawn) {
        first_epoch_ ? read_epochs(seed, turn, drawn) : queues_.read(key, part, turn, drawn);
      });
    };
  }

 private:
  void read_epochs(Key seed, int64_t turn, std::span<int64_t> rows) const {
    const Shuffled all(queues_.rows(0).size());
    for (int64_t& row : rows) {
      const uint64_t epoch = static_cast<uint64_t>(*first_epoch_) + turn / all.size();
      row = all.permutation(seed, static_cast<int64_t>(epoch))[turn++ % all.size()];
    }
  }

  std::shared_ptr<const Blend> blend_;
  PartQueues queues_;
  bool shuffle_;
  std::optional<int64_t> first_epoch_;
};

}  // namespace batchloom
