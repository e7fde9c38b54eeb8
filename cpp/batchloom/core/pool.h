#pragma once

#include <memory>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

class PoolState;

// The header of one allocation, which is laid out as header, note, data.
struct Block {
  PoolState* state;
  Block* next_idle;
  int64_t capacity;
  std::byte* data;  // aligned to a cache line

  // Room for whoever hands the data to a framework to describe it, without a second allocation.
  void* header_space() { return this + 1; }
};

// Returns a block to its pool. Safe on any thread, and after the pool is gone.
struct Recycle {
  void operator()(Block* block) const noexcept;
};

using Buffer = std::unique_ptr<Block, Recycle>;

// Recycles the buffers of one output.
class Pool {
 public:
  struct Statistics {
    int64_t allocations = 0;  // since the pool was made
    int64_t in_use = 0;
    int64_t idle = 0;
    int64_t idle_bytes = 0;
  };

  explicit Pool(int64_t header_bytes);
  ~Pool();
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;

  Buffer acquire(int64_t bytes);

  // Idle buffers are freed once they pass both this number and a few megabytes.
  void keep_idle(int64_t buffers);

  Statistics statistics() const;

 private:
  PoolState* state_;  // outlives the pool while buffers are in use
};

// By all the pools of this process, since it began.
int64_t buffers_allocated();

}  // namespace batchloom
