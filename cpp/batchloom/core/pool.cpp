#include "batchloom/core/pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "batchloom/core/memory.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace batchloom {

class PoolState {
 public:
  explicit PoolState(int64_t note) : header_bytes(note) {}

  const int64_t header_bytes;
  Block* newest_idle = nullptr;  // a stack, since the newest is the likeliest to be in cache
  int64_t idle_limit = 0;
  int64_t largest_request = 0;
  bool open = true;
  Pool::Statistics counts;
};

namespace {

constexpr int64_t kIdleBytesAlwaysKept = 4 << 20;

// Held for a few instructions at a time, twice for each array, where a mutex would cost a tenth of
// a small batch.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

// Guards every state. With a single lock, fork() can hold it, so no child inherits it locked.
constinit SpinLock pools_lock;
int64_t allocations_in_all = 0;  // which it guards too
[[maybe_unused]] const int registered = pthread_atfork(
    [] { pools_lock.lock(); }, [] { pools_lock.unlock(); }, [] { pools_lock.unlock(); });

Block* allocate(PoolState* state, int64_t capacity) {
  const int64_t header = round_up(int64_t{sizeof(Block)} + state->header_bytes, kCacheLine);
  const int64_t total = header + round_up(std::max<int64_t>(capacity, 1), kCacheLine);
  void* memory = allocate_aligned(total);
  if (!memory) return nullptr;
  return new (memory) Block{state, nullptr, capacity, static_cast<std::byte*>(memory) + header};
}

// AddressSanitizer cannot tell by itself that the rest of a recycled buffer is out of bounds.
Block* with_usable([[maybe_unused]] int64_t bytes, Block* block) {
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(block->data, round_up(block->capacity, kCacheLine));
  ASAN_UNPOISON_MEMORY_REGION(block->data, bytes);
#endif
  return block;
}

}  // namespace

void Recycle::operator()(Block* block) const noexcept {
  with_usable(0, block);
  PoolState* state = block->state;
  std::unique_lock lock(pools_lock);
  Pool::Statistics& counts = state->counts;
  --counts.in_use;
  const int64_t bytes = block->capacity;
  const bool has_room = counts.idle < state->idle_limit ||
                        counts.idle_bytes + bytes + counts.idle * kCacheLine < kIdleBytesAlwaysKept;
  if (state->open && has_room) {
    block->next_idle = std::exchange(state->newest_idle, block);
    ++counts.idle;
    counts.idle_bytes += bytes;
    return;
  }
  const bool last = !state->open && counts.in_use == 0;
  lock.unlock();
  std::free(block);
  if (last) delete state;
}

Pool::Pool(int64_t header_bytes) : state_(new PoolState(header_bytes)) {}

Pool::~Pool() {
  std::unique_lock lock(pools_lock);
  state_->open = false;
  Block* idle = state_->newest_idle;
  const bool last = state_->counts.in_use == 0;
  lock.unlock();
  while (idle) std::free(std::exchange(idle, idle->next_idle));
  if (last) delete state_;
}

Buffer Pool::acquire(int64_t bytes) {
  Statistics& counts = state_->counts;
  std::unique_lock lock(pools_lock);
  const int64_t largest = state_->largest_request = std::max(state_->largest_request, bytes);
  Block* recycled = state_->newest_idle;
  if (recycled) {
    state_->newest_idle = recycled->next_idle;
    --counts.idle;
    counts.idle_bytes -= recycled->capacity;
    if (recycled->capacity >= largest) {
      ++counts.in_use;
      return Buffer(with_usable(bytes, recycled));
    }
  }
  // A buffer that came back grows past the largest size yet, so that batches of varying size soon
  // stop allocating. If none came back the caller may be keeping them: waste nothing.
  const int64_t capacity = recycled ? largest + largest / 4 : bytes;
  lock.unlock();
  std::free(recycled);
  Block* block = allocate(state_, capacity);
  lock.lock();
  if (!block) {
    state_->largest_request = 0;  // so that a retry asks for no more than it needs
    throw std::bad_alloc();
  }
  ++counts.allocations;
  ++allocations_in_all;
  ++counts.in_use;
  return Buffer(with_usable(bytes, block));
}

void Pool::keep_idle(int64_t buffers) {
  const std::lock_guard lock(pools_lock);
  state_->idle_limit = std::max(state_->idle_limit, buffers);
}

Pool::Statistics Pool::statistics() const {
  const std::lock_guard lock(pools_lock);
  return state_->counts;
}

int64_t buffers_allocated() {
  const std::lock_guard lock(pools_lock);
  return allocations_in_all;
}

}  // namespace batchloom
