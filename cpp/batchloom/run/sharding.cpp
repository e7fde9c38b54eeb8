#include "batchloom/run/sharding.h"

#include <queue>
#include <stdexcept>

#include "batchloom/core/argsort.h"
#include "batchloom/core/interrupt.h"
#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

// Lets the positions of each class trade places in `order`, so that they rise.
void sort_within_classes(Indices& order, const Indices& class_of) {
  Indices classes(order.size());
  for (size_t i = 0; i < order.size(); ++i) classes[i] = class_of[order[i]];
  const Indices places = argsort(std::move(classes));
  const Indices positions = argsort(class_of);
  for (size_t i = 0; i < order.size(); ++i) order[places[i]] = positions[i];
}

}  // namespace

Sharder::Portion Sharder::whole_batch(int64_t position, Selection& selection) const {
  if (rules_.lines_in) return {batch_at(position), {0, rules_.lines_in(batch_at(position))}, 0};
  allow_interrupt(position << 6 | 63);  // a batch is about as much work as 64 rows
  selection.clear();
  schedule_(batch_at(position), selection);
  return {
      batch_at(position), {0, selection.lines() / rules_.lines_together}, selection.shape_class};
}

void Sharder::arrange(int64_t ranks) {
  ranks_ = ranks;
  if (ranks == 1) return;
  if (rules_.cost && head_.size() > 0) match_costs();
  if (!rules_.drop_last) split_last_batches();
}

void Sharder::advance(int64_t steps) {
  if (steps >= this->steps()) throw std::invalid_argument("the position is past the epoch's end");
  if (!runs_.empty()) return advance_hosts(steps);
  const int64_t from_head = std::min(steps * ranks_, head_.size());
  head_.begin += from_head;
  tail_.erase(tail_.begin(), tail_.begin() + (steps * ranks_ - from_head));
}

// Sorts by cost, so that neighbours share a step, and shuffles the whole steps. The cheapest
// batches are left over for the last step, where they are split.
void Sharder::match_costs() {
  Indices savings(head_.size());
  Indices classes;
  Selection selection;
  for (int64_t i = 0; i < head_.size(); ++i) {
    const Portion batch = whole_batch(head_.begin + i, selection);
    savings[i] = rules_.cost(selection);
    if (rules_.keep_order) classes.push_back(batch.shape_class);
  }
  const int64_t dearest = std::ranges::max(savings);
  for (int64_t& saving : savings) saving = dearest - saving;
  const Indices by_cost = argsort(std::move(savings));

  const Permutation step_order(head_.size() / ranks_, key_);
  Indices order(head_.size());
  for (int64_t i = 0; i < head_.size(); ++i) {
    const int64_t step = i / ranks_;
    const bool moves = rules_.shuffle_steps && step < step_order.size();
    order[i] = by_cost[moves ? step_order[step] * ranks_ + i % ranks_ : i];
  }
  if (rules_.keep_order) sort_within_classes(order, classes);
  for (int64_t& position : order) position = batch_at(head_.begin + position);
  order_ = std::move(order);
  head_ = {0, head_.size()};
}

void Sharder::split_last_batches() {
  const int64_t last_step = size() % ranks_;
  if (last_step == 0) return;
  Selection selection;
  const std::vector<Portion> last = split_last(size(), ranks_ - last_step, ranks_, [&] {
    if (tail_.empty()) return whole_batch(--head_.end, selection);
    const Portion portion = tail_.back();
    tail_.pop_back();
    return portion;
  });
  tail_.insert(tail_.end(), last.begin(), last.end());
}

std::vector<Sharder::Portion> Sharder::split_last(int64_t size, int64_t missing, int64_t ranks,
                                                  const std::function<Portion()>& pop) const {
  if (size == 0) return {};
  const int64_t last_step = ranks - missing;
  // Gather the last step's batches, and earlier ones until there are lines to spare. Where batches
  // are of one size, two steps' worth settles whether there are any.
  const int64_t reach = rules_.uneven ? size : std::min(size, 2 * ranks);
  // A batch of groups is there to compare them, so each cut gets a batch of its own.
  const int64_t least =
      rules_.lines_together > 1 ? std::clamp(missing, last_step, reach) : last_step;
  std::vector<Portion> last;
  for (int64_t spare = 0; std::ssize(last) < (spare < missing ? reach : least);) {
    last.push_back(pop());
    spare += last.back().lines.size() - 1;
  }
  std::ranges::reverse(last);
  return split(last, missing);
}

// Makes as many of the cuts as the lines allow. Each goes where it leaves the largest portions, and
// among equals to the last.
std::vector<Sharder::Portion> Sharder::split(std::span<const Portion> portions, int64_t cuts) {
  std::vector<int64_t> counts(portions.size(), 1);
  std::priority_queue<std::pair<int64_t, int64_t>> offers;
  const auto offer = [&](int64_t i) {
    offers.emplace(portions[i].lines.size() / (counts[i] + 1), i);
  };
  for (int64_t i = 0; i < std::ssize(portions); ++i) offer(i);
  for (; cuts > 0 && offers.top().first > 0; --cuts) {
    const int64_t i = offers.top().second;
    offers.pop();
    ++counts[i];
    offer(i);
  }
  std::vector<Portion> result;
  for (size_t i = 0; i < portions.size(); ++i) {
    const auto [batch, lines, shape_class] = portions[i];
    for (int64_t portion = 0; portion < counts[i]; ++portion) {
      const Range share = even_share(lines.size(), counts[i], portion);
      result.push_back({batch, {lines.begin + share.begin, lines.begin + share.end}, shape_class});
    }
  }
  return result;
}

Sharder::Run Sharder::place(int64_t step, int64_t rank) const {
  if (!runs_.empty()) {
    return run_at((rank / hosts_.ranks * steps() + step) * hosts_.ranks + rank % hosts_.ranks);
  }
  const int64_t position = step * ranks_ + rank;
  if (position < head_.size()) return {{0, 1}, batch_at(head_.begin + position), std::nullopt};
  const Portion& portion = position < size() ? tail_[position - head_.size()] : tail_.back();
  const Range lines = portion.lines;
  return {{0, 1}, portion.batch, position < size() ? lines : Range{lines.begin, lines.begin}};
}

int64_t Sharder::select(int64_t step, int64_t rank, Selection& selection) const {
  const auto [_, batch, lines] = place(step, rank);
  schedule_(batch, selection);
  if (!lines) return batch;
  // Filler repeats a real line, so that the model can still run on it.
  const bool filler = lines->size() == 0;
  const int64_t end = filler ? lines->begin + 1 : lines->end;
  selection.keep({lines->begin * rules_.lines_together, end * rules_.lines_together});
  if (filler) selection.filler.assign(selection.size(), true);
  return batch;
}

}  // namespace batchloom
