#include "batchloom/core/pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "batchloom/core/fork.h"
#include "batchloom/core/memory.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace batchloom {

namespace {

constexpr int64_t kIdleBytesAlwaysKept = 4 << 20;
constexpr int64_t kLargestKept = 4;  // what the caller holds, and what a stream always begins
constexpr int kSmallBits = 18;

// Small buffers are all of one class. Above that, each doubling of the size is a class.
int class_of(int64_t bytes) {
  return static_cast<int>(
      std::bit_width(static_cast<uint64_t>(std::max<int64_t>(bytes, 1) - 1) >> kSmallBits));
}

int64_t top_of(int size_class) { return int64_t{1} << (kSmallBits + size_class); }

// What a buffer counts for while idle: an empty one takes memory too.
int64_t footprint(const Block* block) { return block->capacity + kCacheLine; }

}  // namespace

class PoolState {
 public:
  struct SizeClass {
    Block* newest_idle = nullptr;  // a stack, since the newest is the likeliest to be in cache
    int64_t largest_request = 0;
    int64_t last_use = 0;
  };

  explicit PoolState(int64_t header) : header_bytes(header) {}

  void push(Block* block) {
    block->next_idle = std::exchange(classes[class_of(block->capacity)].newest_idle, block);
    counts.idle_bytes += footprint(block);
  }

  Block* pop(SizeClass& from) {
    Block* block = from.newest_idle;
    if (!block) return nullptr;
    from.newest_idle = block->next_idle;
    counts.idle_bytes -= footprint(block);
    return block;
  }

  // Takes idle buffers out until the rest fit the limit, from the classes least lately used.
  // Returns them as a list.
  Block* trim() {
    Block* removed = nullptr;
    while (counts.idle_bytes > byte_limit) {
      const auto age = [](const SizeClass& each) {
        return each.newest_idle ? each.last_use : INT64_MAX;
      };
      Block* block = pop(*std::ranges::min_element(classes, {}, age));
      block->next_idle = std::exchange(removed, block);
    }
    return removed;
  }

  void update_limit() {
    const int64_t most = kMostBytesAhead + kLargestKept * largest;
    byte_limit = std::max(kIdleBytesAlwaysKept, std::min(buffer_limit * largest, most));
  }

  const int64_t header_bytes;
  std::array<SizeClass, 64 - kSmallBits> classes;
  int64_t requests = 0;
  int64_t largest = 0;  // footprint of any buffer yet
  int64_t buffer_limit = 0;
  int64_t byte_limit = kIdleBytesAlwaysKept;
  bool open = true;
  Pool::Statistics counts;
};

namespace {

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

// Guards the state of every pool. With a single lock, fork() can hold it.
constinit SpinLock pools_lock;
int64_t allocations_in_all = 0;  // guarded by `pools_lock`
[[maybe_unused]] const int registered = hold_across_forks<pools_lock>();

Block* allocate(PoolState* state, int64_t capacity) {
  const int64_t header = round_up(int64_t{sizeof(Block)} + state->header_bytes, kCacheLine);
  const int64_t total = header + round_up(std::max<int64_t>(capacity, 1), kCacheLine);
  void* memory = allocate_aligned(total);
  if (!memory) return nullptr;
  return new (memory) Block{state, nullptr, capacity, static_cast<std::byte*>(memory) + header, {}};
}

std::atomic<MemorySource> first_source = nullptr;

// A block that no pool counts or keeps, since its memory is recycled where it came from.
Block* around(Lease lease, int64_t bytes, int64_t header_bytes) {
  void* memory = allocate_aligned(sizeof(Block) + header_bytes);
  if (!memory) throw std::bad_alloc();
  std::byte* data = lease.get();
  return new (memory) Block{nullptr, nullptr, bytes, data, std::move(lease)};
}

// AddressSanitizer cannot tell by itself that the rest of a recycled buffer is out of bounds.
Block* with_usable([[maybe_unused]] int64_t bytes, Block* block) {
#ifdef __SANITIZE_ADDRESS__
  ASAN_POISON_MEMORY_REGION(block->data, round_up(block->capacity, kCacheLine));
  ASAN_UNPOISON_MEMORY_REGION(block->data, bytes);
#endif
  return block;
}

void free_list(Block* first) {
  while (first) std::free(std::exchange(first, first->next_idle));
}

}  // namespace

void Recycle::operator()(Block* block) const noexcept {
  if (block->lease) {
    block->~Block();
    return std::free(block);
  }
  with_usable(0, block);
  PoolState* state = block->state;
  std::unique_lock lock(pools_lock);
  --state->counts.in_use;
  state->push(block);
  Block* removed = state->trim();
  const bool last = !state->open && state->counts.in_use == 0;
  lock.unlock();
  free_list(removed);
  if (last) delete state;
}

Pool::Pool(int64_t header_bytes) : state_(new PoolState(header_bytes)) {}

Pool::~Pool() {
  std::unique_lock lock(pools_lock);
  state_->open = false;
  state_->byte_limit = 0;
  Block* idle = state_->trim();
  const bool last = state_->counts.in_use == 0;
  lock.unlock();
  free_list(idle);
  if (last) delete state_;
}

void Pool::draw_from(MemorySource source) { first_source = source; }

Buffer Pool::acquire(int64_t bytes) {
  if (const MemorySource source = first_source.load(std::memory_order_relaxed)) {
    if (Lease lease = source(bytes)) {
      return Buffer(around(std::move(lease), bytes, state_->header_bytes));
    }
  }
  const int number = class_of(bytes);
  PoolState::SizeClass& own = state_->classes[number];
  std::unique_lock lock(pools_lock);
  own.last_use = ++state_->requests;
  const int64_t largest = own.largest_request = std::max(own.largest_request, bytes);
  Block* block = state_->pop(own);
  if (!block || block->capacity < largest) {
    // A buffer that came back grows past the largest size of its class, so that batches of varying
    // size soon stop allocating. If none came back the caller may be keeping them: waste nothing.
    const int64_t capacity = block ? std::min(largest + largest / 4, top_of(number)) : bytes;
    lock.unlock();
    std::free(block);
    block = allocate(state_, capacity);
    lock.lock();
    if (!block) {
      own.largest_request = 0;  // so that a retry asks for no more than it needs
      throw std::bad_alloc();
    }
    ++state_->counts.allocations;
    ++allocations_in_all;
    state_->largest = std::max(state_->largest, footprint(block));
    state_->update_limit();
  }
  ++state_->counts.in_use;
  return Buffer(with_usable(bytes, block));
}

void Pool::keep_idle(int64_t buffers) {
  const std::lock_guard lock(pools_lock);
  state_->buffer_limit = std::max(state_->buffer_limit, buffers);
  state_->update_limit();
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
