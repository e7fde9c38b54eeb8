#pragma once

#include <memory>
#include <vector>

#include "batchloom/gather/kernel.h"

namespace batchloom {

struct Batch {
  Selection selection;
  std::vector<Array> arrays;
  int64_t bytes = 0;
  int64_t work = 0;  // what filling it costs, in bytes of memory traffic

  // Whether it is filled in microseconds, so that other threads need not run meanwhile.
  bool quick() const { return work < (256 << 10); }
};

// A loop holds the last batch while it asks for the next, and its model may hold one more.
constexpr int64_t kBatchesHeldByCaller = 3;

// Where one array of each batch comes from.
struct Output {
  int64_t item_bytes;
  std::shared_ptr<Pool> pool;  // null if a framework supplies the memory
};

// The stages from a selection to a finished batch. Safe to use from several threads.
class Assembler {
 public:
  // There is one output for each array of each kernel, in order.
  Assembler(std::vector<std::shared_ptr<const Kernel>> kernels, std::vector<Output> outputs);

  // Works out the batch's shapes, bytes and work from its selection.
  void measure(Batch& batch) const;
  void allocate(Batch& batch) const;
  void fill(const Batch& batch, Range entries) const;
  void finish(const Batch& batch) const;  // on the thread that takes the batch

  void read_ahead(std::span<const Range> rows) const;

  // Lets the pools keep the buffers of this many batches.
  void keep_idle(int64_t batches) const;

 private:
  std::vector<std::shared_ptr<const Kernel>> kernels_;
  std::vector<Output> outputs_;
  int64_t work_per_entry_ = 0;
};

}  // namespace batchloom
