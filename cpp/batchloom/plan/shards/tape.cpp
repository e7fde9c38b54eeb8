#include "batchloom/plan/shards/tape.h"

#include <array>
#include <mutex>
#include <numeric>

#include "batchloom/core/fork.h"

namespace batchloom {
namespace {

// Children of a pass's key.
enum Purpose { kShardOrder, kShards, kUnitOrder, kWindows };

constexpr size_t kKept = 3;  // threads work on both sides of a window's end

// Guards the layouts and windows of every tape. It is held only for moments.
std::mutex kept_mutex;
[[maybe_unused]] const int registered = hold_across_forks<kept_mutex>();

template <class T, class Test>
T find_kept(const std::deque<T>& kept, const Test& test) {
  const std::lock_guard lock(kept_mutex);
  const auto found = std::ranges::find_if(kept, test);
  return found == kept.end() ? nullptr : *found;
}

template <class T>
T keep(std::deque<T>& kept, T latest) {
  T oldest;  // freed after the lock is released
  const std::lock_guard lock(kept_mutex);
  if (kept.size() == kKept) {
    oldest = std::move(kept.back());
    kept.pop_back();
  }
  kept.push_front(latest);
  return latest;
}

}  // namespace

Tape::Tape(const ShardContents& contents, Range shards, Key key, Settings settings)
    : contents_(&contents),
      unit_(contents.unit()),
      shards_(shards),
      key_(key),
      settings_(settings) {
  for (const int64_t size : contents.sizes().subspan(shards.begin, shards.size())) size_ += size;
}

std::shared_ptr<const Tape::Layout> Tape::layout(int64_t pass) const {
  if (auto found = find_kept(layouts_, [=](const auto& each) { return each->pass == pass; })) {
    return found;
  }
  const std::span<const int64_t> sizes = contents_->sizes();
  Layout made{pass, {}, {pass * size_}};
  for (int64_t shard = shards_.begin; shard < shards_.end; ++shard) {
    if (sizes[shard] > 0) made.shards.push_back(shard);
  }
  if (settings_.shuffle) shuffle(std::span(made.shards), key_.child(pass).child(kShardOrder));
  for (const int64_t shard : made.shards) made.starts.push_back(made.starts.back() + sizes[shard]);
  return keep(layouts_, std::make_shared<const Layout>(std::move(made)));
}

Range Tape::window_at(Range stretch, int64_t turn) const {
  // No window has two passes, so no unit comes again before all others have come.
  const int64_t length = unit_.length;
  const auto pass = layout(turn * length / size_);
  const std::vector<int64_t>& starts = pass->starts;
  const Range span{std::max(stretch.begin, divide_up(starts.front(), length)),
                   std::min(stretch.end, divide_up(starts.back(), length))};

  // The shards that begin in the span fill its windows, but leave the last at least a third full.
  const Range shards{pass->find(span.begin * length - 1) + 1,
                     pass->find(std::min(span.end * length, starts.back()) - 1) + 1};
  const int64_t windows = std::max<int64_t>(divide_up(shards.size(), settings_.window), 1);
  const auto start_of = [&](int64_t window) {
    if (window == 0 || window == windows) return window == 0 ? span.begin : span.end;
    const int64_t shard = std::min(shards.begin + window * settings_.window,
                                   shards.end - divide_up(settings_.window, 3));
    const int64_t units = std::max<int64_t>((starts[shard] - unit_.after) / length - span.begin, 0);
    return span.begin + units - units % settings_.alignment;
  };
  const int64_t next =
      first_failing({1, windows}, [&](int64_t window) { return start_of(window) <= turn; });
  return {start_of(next - 1), start_of(next)};
}

void Tape::Order::read(int64_t first_turn, std::span<int64_t> units) const {
  const int64_t first = first_turn - turns.begin;
  std::iota(units.begin(), units.end(), first);
  if (!mixed || first >= mixed->size()) return;
  mixed->read(first, units.first(std::min<int64_t>(std::ssize(units), mixed->size() - first)));
}

Tape::Order Tape::order_of(Range window) const {
  if (!settings_.shuffle) return {window, std::nullopt};
  const int64_t pass = window.begin * unit_.length / size_;
  const int64_t whole = std::min(window.end, (pass + 1) * size_ / unit_.length) - window.begin;
  return {window, Permutation(whole, key_.child(pass).child(kUnitOrder).child(window.begin))};
}

ShardWindow Tape::pieces_of(Range window) const {
  const int64_t origin = window.begin * unit_.length;
  const int64_t end =
      std::min(window.end * unit_.length + unit_.after, settings_.endless ? INT64_MAX : size_);
  std::vector<ShardPiece> pieces;
  for (int64_t at = std::max<int64_t>(origin - unit_.before, 0); at < end;) {
    const auto pass = layout(at / size_);
    const int64_t number = pass->find(at);
    const int64_t shard = pass->shards[number];
    const int64_t start = pass->starts[number];
    const Range own{at - start, std::min(end, pass->starts[number + 1]) - start};
    const Key key = key_.child(pass->pass).child(kShards).child(shard);
    pieces.push_back(
        {shard, settings_.shuffle ? std::optional(key) : std::nullopt, own, at - origin});
    at += own.size();
  }
  return {std::move(pieces), key_.child(origin / size_).child(kWindows).child(window.begin)};
}

std::vector<int64_t> Tape::shards_read(Range window, int64_t first_turn) const {
  Range turns{first_turn, window.end};
  const ShardWindow all = pieces_of(window);
  // Batches trade their rows, so any of them may read any shard.
  const bool whole = turns.size() == window.size() || contents_->holds_batches();
  std::vector<bool> read(all.pieces.size(), whole);
  const Order order = order_of(window);
  std::array<int64_t, 256> buffer;
  while (turns.size() > 0 && std::ranges::find(read, false) != read.end()) {
    const auto units = std::span(buffer).first(std::min<int64_t>(turns.size(), buffer.size()));
    order.read(turns.begin, units);
    for (const int64_t unit : units) {
      const size_t last = all.find((unit + 1) * unit_.length + unit_.after - 1);
      for (size_t i = all.find(unit * unit_.length - unit_.before); i <= last; ++i) read[i] = true;
    }
    turns.begin += std::ssize(units);
  }
  std::vector<int64_t> shards;
  for (size_t i = 0; i < read.size(); ++i) {
    if (read[i]) shards.push_back(all.pieces[i].shard);
  }
  return shards;
}

std::shared_ptr<const Tape::Open> Tape::recent(int64_t turn) const {
  return find_kept(windows_, [=](const auto& each) {
    return each->turns.begin <= turn && turn < each->turns.end;
  });
}

std::shared_ptr<const Tape::Open> Tape::open(Range window) const {
  Open made{order_of(window), contents_->open(pieces_of(window))};
  return keep(windows_, std::make_shared<const Open>(std::move(made)));
}

}  // namespace batchloom
