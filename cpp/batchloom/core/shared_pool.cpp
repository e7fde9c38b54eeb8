#include "batchloom/core/shared_pool.h"

#include <algorithm>
#include <utility>

#include "batchloom/core/fork.h"

namespace batchloom {
namespace {

constexpr int64_t kIdleBytesAlwaysKept = 8 << 20;
constexpr int64_t kFading = 64;  // batches
// A segment costs only addresses until it is written to.
constexpr int64_t kLeastSegment = 32 << 20;
constexpr int64_t kLargestDoubled = 1 << 30;
constexpr int64_t kMostBytes = int64_t{1} << 48;  // past any machine, and far from overflow

}  // namespace

SharedPool::SharedPool(int64_t batches_kept)
    : batches_kept_(std::min<int64_t>(batches_kept, 1 << 12)), generation_(fork_generation()) {}

Lease SharedPool::acquire(int64_t bytes) {
  if (bytes < kLeastBytes || bytes > kMostBytes || generation_ != fork_generation()) return nullptr;
  const int64_t room = SharedSegment::room_for(bytes);
  const std::lock_guard lock(mutex_);
  batch_bytes_ = std::min(batch_bytes_ + room, kMostBytes);
  if (Lease lease = current_ ? place(room) : nullptr) return lease;
  return open_segment(room) ? place(room) : nullptr;
}

std::optional<SharedPool::Ticket> SharedPool::lend(const std::byte* data) {
  if (generation_ != fork_generation()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  for (const auto& [number, known] : segments_) {
    const std::shared_ptr<SharedSegment> segment = known.lock();
    if (const int64_t offset = segment ? segment->lend(data) : 0) {
      return Ticket{number, offset, segment->mapped_by_receiver() ? -1 : segment->descriptor()};
    }
  }
  return std::nullopt;
}

void SharedPool::end_batch() {
  if (generation_ != fork_generation()) return;
  const std::lock_guard lock(mutex_);
  recent_bytes_ = std::max(std::exchange(batch_bytes_, 0), recent_bytes_ - recent_bytes_ / kFading);
}

int64_t SharedPool::idle_limit() const {
  return std::max(kIdleBytesAlwaysKept, batches_kept_ * std::max(recent_bytes_, batch_bytes_));
}

// In the lowest range that fits, so that batches of any size keep to the pages that are warm.
Lease SharedPool::place(int64_t room) {
  take_back_returned();
  current_->limit_idle_bytes(idle_limit());
  const auto fits = [room](const auto& range) { return range.second - range.first >= room; };
  const auto found = std::ranges::find_if(free_, fits);
  if (found == free_.end()) return nullptr;
  const auto [begin, end] = *found;
  Lease lease = current_->place({begin, begin + room});
  if (!lease) return nullptr;
  free_.erase(found);
  if (begin + room < end) free_.emplace(begin + room, end);
  return lease;
}

void SharedPool::take_back_returned() {
  for (auto [begin, end] : current_->take_returned()) {
    if (const auto after = free_.extract(end)) end = after.mapped();
    const auto next = free_.lower_bound(begin);
    if (next != free_.begin() && std::prev(next)->second == begin) begin = std::prev(next)->first;
    free_[begin] = end;
  }
}

bool SharedPool::open_segment(int64_t room) {
  int64_t size = std::max(kLeastSegment, 2 * idle_limit());
  if (current_) {
    // A caller that keeps its batches gets few segments, and so few mappings.
    if (!current_->abandoned()) {
      size = std::max(size, std::min(2 * current_->usable().size(), kLargestDoubled));
    }
    current_->abandon();
    take_back_returned();
    for (const auto& [begin, end] : std::exchange(free_, {}))
      current_->give_to_system({begin, end});
  }
  current_ = SharedSegment::make(size);
  if (!current_) current_ = SharedSegment::make(room);  // under a limit on addresses
  if (!current_) return false;
  free_ = {{current_->usable().begin, current_->usable().end}};
  std::erase_if(segments_, [](const auto& each) { return each.second.expired(); });
  segments_.emplace(segments_opened_++, current_);
  return true;
}

}  // namespace batchloom
