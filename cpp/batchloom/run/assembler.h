#pragma once

#include <memory>
#include <vector>

#include "batchloom/gather/column.h"

namespace batchloom {

struct Batch {
  Selection selection;
  std::vector<Array> arrays;
  int64_t bytes = 0;
};

// Where one array of each batch comes from.
struct Output {
  int64_t item_bytes;
  std::shared_ptr<Pool> pool;
};

// The three stages from a selection to a finished batch. Safe to use from several threads.
class Assembler {
 public:
  // There is one output for each array of each column, in order.
  Assembler(std::vector<std::shared_ptr<const Column>> columns, std::vector<Output> outputs);

  // Works out the batch's shapes and bytes from its selection.
  void measure(Batch& batch) const;
  void allocate(Batch& batch) const;
  void fill(const Batch& batch, Range entries) const;

  // Lets the pools keep the buffers of this many batches.
  void keep_idle(int64_t batches) const;

 private:
  std::vector<std::shared_ptr<const Column>> columns_;
  std::vector<Output> outputs_;
};

}  // namespace batchloom
