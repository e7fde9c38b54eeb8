#include <map>
#include <queue>

#include "batchloom/run/sharding.h"

namespace batchloom {
namespace {

// Orders the turns so that all classes advance at one pace, and so through the same shards.
void spread_evenly(Indices& turns) {
  std::map<int64_t, int64_t> counts;
  for (const int64_t number : turns) ++counts[number];
  std::vector<std::pair<double, int64_t>> times;
  for (const auto& [number, count] : counts) {
    for (int64_t turn = 0; turn < count; ++turn) {
      times.emplace_back((static_cast<double>(turn) + 0.5) / static_cast<double>(count), number);
    }
  }
  std::ranges::sort(times);
  for (size_t i = 0; i < turns.size(); ++i) turns[i] = times[i].second;
}

}  // namespace

void Sharder::arrange_by_class(Hosts hosts, int64_t least_steps) {
  hosts_ = hosts;
  const int64_t ranks = ranks_ = hosts.count * hosts.ranks;
  std::erase_if(tail_, [](const Portion& portion) { return portion.lines.size() == 0; });
  const auto start = [](const Portion& each) { return std::pair(each.batch, each.lines.begin); };
  if (uses_) std::ranges::sort(tail_, {}, start);
  if (ranks == 1) return;

  struct Pile {
    std::vector<Portion> portions;
    int64_t lines = 0;
    int64_t steps = 0;
    int64_t dealt = 0;
  };
  std::map<int64_t, Pile> classes;
  Selection selection;
  for (int64_t i = 0; i < size(); ++i) {
    const Portion portion =
        i < head_.size() ? whole_batch(head_.begin + i, selection) : tail_[i - head_.size()];
    classes[portion.shape_class].portions.push_back(portion);
    classes[portion.shape_class].lines += portion.lines.size();
  }

  // The class of each step. One that is needed beyond those goes where the portions stay largest.
  Indices turns;
  std::priority_queue<std::pair<int64_t, int64_t>> offers;
  const auto add_steps = [&](int64_t number, int64_t steps) {
    Pile& each = classes[number];
    each.steps += steps;
    turns.insert(turns.end(), steps, number);
    offers.emplace(each.lines / (each.steps + 1), number);
  };
  for (const auto& [number, each] : classes) {
    add_steps(number, divide_up(std::ssize(each.portions), ranks));
  }
  while (std::ssize(turns) < least_steps) {
    const int64_t number = offers.top().second;
    offers.pop();
    add_steps(number, 1);
  }
  if (rules_.shuffle_steps) shuffle(std::span(turns), key_);
  if (uses_) spread_evenly(turns);

  for (auto& [number, each] : classes) {
    each.portions = split(each.portions, each.steps * ranks - std::ssize(each.portions));
    Portion filler = each.portions.back();
    filler.lines.end = filler.lines.begin;
    each.portions.resize(each.steps * ranks, filler);
  }
  head_ = {};
  tail_.clear();
  for (const int64_t number : turns) {
    Pile& each = classes[number];
    for (int64_t host = 0; host < hosts.count; ++host) {
      const auto first = each.portions.begin() + (host * each.steps + each.dealt) * hosts.ranks;
      tail_.insert(tail_.end(), first, first + hosts.ranks);
    }
    ++each.dealt;
  }
}

}  // namespace batchloom
