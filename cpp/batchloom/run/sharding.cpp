#include "batchloom/run/sharding.h"

#include <queue>
#include <stdexcept>

#include "batchloom/core/argsort.h"
#include "batchloom/core/interrupt.h"
#include "batchloom/core/permutation.h"

namespace batchloom {

void Sharder::arrange(int64_t ranks) {
  ranks_ = ranks;
  if (ranks == 1) return;
  if (sharding_.cost && head_.size() > 0) match_costs();
  if (!sharding_.drop_last) split_last_batches();
}

void Sharder::advance(int64_t steps) {
  if (steps >= this->steps()) throw std::invalid_argument("the position is past the epoch's end");
  const int64_t from_head = std::min(steps * ranks_, head_.size());
  head_.begin += from_head;
  tail_.erase(tail_.begin(), tail_.begin() + (steps * ranks_ - from_head));
}

// Sorts by cost, so that neighbours share a step, and shuffles the whole steps. The cheapest
// batches are left over for the last step, where they are split.
void Sharder::match_costs() {
  Indices savings(head_.size());
  Selection selection;
  for (int64_t i = 0; i < head_.size(); ++i) {
    allow_interrupt(i << 6 | 63);  // a batch is about as much work as 64 rows
    selection.clear();
    schedule_(batch_at(head_.begin + i), selection);
    savings[i] = sharding_.cost(selection);
  }
  const int64_t dearest = std::ranges::max(savings);
  for (int64_t& saving : savings) saving = dearest - saving;
  const Indices by_cost = argsort(std::move(savings));

  const Permutation step_order(head_.size() / ranks_, key_);
  Indices order(head_.size());
  for (int64_t i = 0; i < head_.size(); ++i) {
    const int64_t step = i / ranks_;
    const bool moves = sharding_.shuffle_steps && step < step_order.size();
    order[i] = batch_at(head_.begin + by_cost[moves ? step_order[step] * ranks_ + i % ranks_ : i]);
  }
  order_ = std::move(order);
  head_ = {0, head_.size()};
}

void Sharder::split_last_batches() {
  const int64_t last_step = size() % ranks_;
  if (last_step == 0) return;
  const int64_t missing = ranks_ - last_step;

  // Gather the last step's batches, and earlier ones until there are lines to spare. Where batches
  // are of one size, two steps' worth settles whether there are any.
  const int64_t reach = sharding_.uneven ? size() : std::min(size(), 2 * ranks_);
  std::vector<Shard> last;  // backwards
  Selection selection;
  for (int64_t spare = 0; std::ssize(last) < (spare < missing ? reach : last_step);) {
    if (tail_.empty()) {
      const int64_t batch = batch_at(--head_.end);
      selection.clear();
      schedule_(batch, selection);
      tail_.push_back({batch, {0, selection.lines()}});
    }
    last.push_back(tail_.back());
    tail_.pop_back();
    spare += last.back().lines.size() - 1;
  }

  // Each further cut goes where it leaves the largest shards.
  std::vector<int64_t> shards(last.size(), 1);
  std::priority_queue<std::pair<int64_t, int64_t>> cuts;
  const auto offer = [&](int64_t i) { cuts.emplace(last[i].lines.size() / (shards[i] + 1), -i); };
  for (int64_t i = 0; i < std::ssize(last); ++i) offer(i);
  for (int64_t made = 0; made < missing && cuts.top().first > 0; ++made) {
    const int64_t i = -cuts.top().second;
    cuts.pop();
    ++shards[i];
    offer(i);
  }
  for (int64_t i = std::ssize(last) - 1; i >= 0; --i) {
    const auto [batch, lines] = last[i];
    for (int64_t shard = 0; shard < shards[i]; ++shard) {
      const Range share = even_share(lines.size(), shards[i], shard);
      tail_.push_back({batch, {lines.begin + share.begin, lines.begin + share.end}});
    }
  }
}

int64_t Sharder::select(int64_t step, int64_t rank, Selection& selection) const {
  const int64_t position = step * ranks_ + rank;
  if (position < head_.size()) {
    const int64_t batch = batch_at(head_.begin + position);
    schedule_(batch, selection);
    return batch;
  }
  // Past the end of the list, a rank repeats a real line, so that the model can still run on it.
  const bool filler = position >= size();
  const auto [batch, lines] = filler ? tail_.back() : tail_[position - head_.size()];
  schedule_(batch, selection);
  selection.keep({lines.begin, filler ? lines.begin + 1 : lines.end});
  if (filler) selection.filler.assign(selection.size(), true);
  return batch;
}

}  // namespace batchloom
