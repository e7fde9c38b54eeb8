#include <map>
#include <queue>

#include "batchloom/run/sharding.h"

namespace batchloom {

void Sharder::arrange_by_class(int64_t ranks, int64_t least_steps) {
  ranks_ = ranks;
  std::erase_if(tail_, [](const Portion& portion) { return portion.lines.size() == 0; });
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
    const auto first = each.portions.begin() + each.dealt++ * ranks;
    tail_.insert(tail_.end(), first, first + ranks);
  }
}

}  // namespace batchloom
