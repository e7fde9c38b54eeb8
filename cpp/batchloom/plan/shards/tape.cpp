#include "batchloom/plan/shards/tape.h"

#include <pthread.h>

#include <mutex>

namespace batchloom {
namespace {

// Children of a pass's key.
enum Purpose { kShardOrder, kShards, kUnitOrder, kWindows };

constexpr size_t kKept = 3;  // threads work on both sides of a window's end

// Held only for moments, and across a fork, so that a child finds every list whole.
std::mutex kept_mutex;
[[maybe_unused]] const int registered_for_fork = pthread_atfork(
    [] { kept_mutex.lock(); }, [] { kept_mutex.unlock(); }, [] { kept_mutex.unlock(); });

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

  // The shards that begin in the span are shared evenly among its windows.
  const Range shards{pass->find(span.begin * length - 1) + 1,
                     pass->find(std::min(span.end * length, starts.back()) - 1) + 1};
  const int64_t windows = std::max<int64_t>(divide_up(shards.size(), settings_.window), 1);
  const auto start_of = [&](int64_t window) {
    if (window == 0 || window == windows) return window == 0 ? span.begin : span.end;
    const int64_t shard = shards.begin + even_share(shards.size(), windows, window).begin;
    const int64_t units = std::max<int64_t>((starts[shard] - unit_.after) / length - span.begin, 0);
    return span.begin + units - units % settings_.alignment;
  };
  const int64_t next =
      first_failing({1, windows}, [&](int64_t window) { return start_of(window) <= turn; });
  return {start_of(next - 1), start_of(next)};
}

std::vector<ShardPiece> Tape::pieces(Range turns) const {
  const int64_t origin = turns.begin * unit_.length;
  const int64_t end =
      std::min(turns.end * unit_.length + unit_.after, settings_.endless ? INT64_MAX : size_);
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
  return pieces;
}

std::shared_ptr<const Tape::Open> Tape::recent(int64_t turn) const {
  return find_kept(windows_, [=](const auto& each) {
    return each->turns.begin <= turn && turn < each->turns.end;
  });
}

std::shared_ptr<const Tape::Open> Tape::open(Range window) const {
  const int64_t pass = window.begin * unit_.length / size_;
  const Key key = key_.child(pass);
  Open made{window, std::nullopt,
            contents_->open({pieces(window), key.child(kWindows).child(window.begin)})};
  const int64_t whole = std::min(window.end, (pass + 1) * size_ / unit_.length) - window.begin;
  if (settings_.shuffle) made.order.emplace(whole, key.child(kUnitOrder).child(window.begin));
  return keep(windows_, std::make_shared<const Open>(std::move(made)));
}

}  // namespace batchloom
