#include "batchloom/run/assembler.h"

#include <new>
#include <stdexcept>

#include "batchloom/core/memory.h"

namespace batchloom {
namespace {

// More than any machine has, and small enough that sums of such sizes cannot overflow.
constexpr int64_t kMaxBatchBytes = int64_t{1} << 56;

int64_t byte_size(const Array& array, const Output& output) {
  int64_t bytes = output.item_bytes;
  for (const int64_t size : array.shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes) || bytes > kMaxBatchBytes) {
      throw std::bad_alloc();
    }
  }
  return bytes;
}

// Calls visit(kernel, its arrays).
template <class Kernels, class Arrays, class Visit>
void for_each_kernel(const Kernels& kernels, Arrays arrays, const Visit& visit) {
  for (const auto& kernel : kernels) {
    const int64_t count = kernel->array_count();
    visit(*kernel, arrays.first(count));
    arrays = arrays.subspan(count);
  }
}

}  // namespace

Assembler::Assembler(std::vector<std::shared_ptr<const Kernel>> kernels,
                     std::vector<Output> outputs)
    : kernels_(std::move(kernels)), outputs_(std::move(outputs)) {
  int64_t arrays = 0;
  for (const auto& kernel : kernels_) {
    arrays += kernel->array_count();
    work_per_entry_ +=
        kCacheLine + kernel->extra_work_per_entry();  // even a short row costs a line
  }
  if (arrays != std::ssize(outputs_)) throw std::logic_error("each array needs one output");
}

void Assembler::measure(Batch& batch) const {
  batch.arrays.resize(outputs_.size());
  for_each_kernel(kernels_, std::span(batch.arrays), [&](const Kernel& kernel, auto arrays) {
    kernel.measure(batch.selection, arrays);
  });
  batch.bytes = 0;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    batch.bytes += byte_size(batch.arrays[i], outputs_[i]);
    if (batch.bytes > kMaxBatchBytes) throw std::bad_alloc();
  }
  batch.work = batch.bytes + batch.selection.size() * work_per_entry_;
}

void Assembler::allocate(Batch& batch) const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (!outputs_[i].pool) continue;
    Array& array = batch.arrays[i];
    array.buffer = outputs_[i].pool->acquire(byte_size(array, outputs_[i]));
    array.memory = array.buffer->data;
  }
}

void Assembler::fill(const Batch& batch, Range entries) const {
  for_each_kernel(kernels_, std::span(batch.arrays), [&](const Kernel& kernel, auto arrays) {
    kernel.fill(batch.selection, entries, arrays);
  });
}

void Assembler::finish(const Batch& batch) const {
  for_each_kernel(kernels_, std::span(batch.arrays), [&](const Kernel& kernel, auto arrays) {
    kernel.finish(batch.selection, arrays);
  });
}

void Assembler::read_ahead(std::span<const Range> rows) const {
  for (const auto& kernel : kernels_) {
    for (const Range run : rows) kernel->read_ahead(run);
  }
}

void Assembler::keep_idle(int64_t batches) const {
  for (const Output& output : outputs_) {
    if (output.pool) output.pool->keep_idle(batches);
  }
}

}  // namespace batchloom
