#include "batchloom/order/mixture.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <string>

#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

enum Purpose { kQueues, kTurns, kShortTurns };

void require_countable(int64_t epoch, int64_t draws) {
  if (draws > 0 && epoch >= std::numeric_limits<int64_t>::max() / draws) {
    throw std::invalid_argument("epoch " + std::to_string(epoch) + " of a Mixture of " +
                                std::to_string(draws) + " rows an epoch is past 2^63 rows in all");
  }
}

}  // namespace

PartQueues::PartQueues(std::span<const int64_t> part_sizes) : starts_(part_sizes.size() + 1) {
  std::inclusive_scan(part_sizes.begin(), part_sizes.end(), starts_.begin() + 1);
}

void PartQueues::read(Key key, int64_t part, int64_t first, std::span<int64_t> rows) const {
  const int64_t size = starts_[part + 1] - starts_[part];
  while (!rows.empty()) {
    const int64_t position = first % size;
    const auto taken = rows.first(std::min<int64_t>(std::ssize(rows), size - position));
    Permutation(size, key.child(part).child(first / size)).read(position, taken);
    for (int64_t& row : taken) row += starts_[part];
    first += std::ssize(taken);
    rows = rows.subspan(taken.size());
  }
}

RowReader MixedRows::reader(Key seed, int64_t epoch) const {
  require_countable(epoch, draws_);
  return [this, epoch, queue_key = seed.child(kQueues), turn_key = seed.child(kTurns)](
             int64_t first, std::span<int64_t> rows) {
    const int64_t end = first + std::ssize(rows);
    for (int64_t position = first; position < end;) {
      const Quotas::Window window = quotas_.window(turn_key, epoch, position);

      // Take each part's rows for the window in one read, then hand them out turn by turn.
      std::array<int64_t, Quotas::kWindow> drawn;
      std::array<int64_t*, Quotas::kWindow> next_of_share;
      int64_t* unused = drawn.data();
      for (int64_t share = 0; share < window.share_count; ++share) {
        const auto [part, turns] = window.shares[share];
        queues_.read(queue_key, part, turns.begin, {unused, unused + turns.size()});
        next_of_share[share] = std::exchange(unused, unused + turns.size());
      }
      position = window.positions.begin;
      for (; position < std::min(end, window.positions.end); ++position) {
        const int64_t row = *next_of_share[window.share_at[position - window.positions.begin]]++;
        if (position >= first) rows[position - first] = row;
      }
    }
  };
}

Schedule MixedBatches::schedule(Key seed, int64_t epoch) const {
  require_countable(epoch, draws_);
  return [this, seed, epoch](int64_t step, Selection& selection) {
    const Key full_key = seed.child(kTurns);
    const Key short_key = seed.child(kShortTurns);
    const int64_t short_size = draws_ % batch_size_;
    const bool full = step < draws_ / batch_size_;
    const int64_t part = full ? full_quotas_.part_at(full_key, epoch, step)
                              : short_quotas_.part_at(short_key, epoch, 0);
    const int64_t consumed = full_quotas_.turns_before(full_key, epoch, step, part) * batch_size_ +
                             short_quotas_.turns_before(short_key, epoch, 0, part) * short_size;
    selection.rows.resize(full ? batch_size_ : short_size);
    queues_.read(seed.child(kQueues), part, consumed, selection.rows);
  };
}

}  // namespace batchloom
