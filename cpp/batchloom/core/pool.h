#pragma once

#include <memory>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

class PoolState;

// A stream begins no further batch once those that it has begun take this much.
constexpr int64_t kMostBytesAhead = 64 << 20;

// Memory that returns to where it came from when its last pointer goes.
using Lease = std::shared_ptr<std::byte>;

// Gives so many bytes, aligned to a cache line, or null to decline. Any thread may call it.
using MemorySource = Lease (*)(int64_t bytes);

// The header of one allocation, which is laid out as header, header space, data.
struct Block {
  PoolState* state;
  Block* next_idle;
  int64_t capacity;
  std::byte* data;  // aligned to a cache line
  Lease lease;      // if the data is not in the allocation, but from a MemorySource

  // Room for whoever hands the data to a framework to describe it, without a second allocation.
  void* header_space() { return this + 1; }
};

// Returns a block to its pool. Safe on any thread, and after the pool is gone.
struct Recycle {
  void operator()(Block* block) const noexcept;
};

using Buffer = std::unique_ptr<Block, Recycle>;

// Recycles the buffers of one output. They are kept by size, so that a rare large batch does not
// make every buffer large.
class Pool {
 public:
  struct Statistics {
    int64_t allocations = 0;  // since the pool was made
    int64_t in_use = 0;
    int64_t idle_bytes = 0;
  };

  explicit Pool(int64_t header_bytes);
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  Buffer acquire(int64_t bytes);

  // From now on every pool of this process asks `source` first. A worker process uses it to make
  // its batches where its parent can read them.
  static void draw_from(MemorySource source);

  // Lets it keep the memory of so many of its largest buffers. It always may keep a few megabytes,
  // and never more than a few such buffers beyond `kMostBytesAhead`.
  void keep_idle(int64_t buffers);

  Statistics statistics() const;

 private:
  PoolState* state_;  // outlives the pool while buffers are in use
};

// How many buffers all the pools of this process have allocated since it began.
int64_t buffers_allocated();

}  // namespace batchloom
