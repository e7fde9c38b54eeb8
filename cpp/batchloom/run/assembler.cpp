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

void map_rows(const Selection& selection, RowMap map, Selection& mapped) {
  for (const int64_t row : selection.rows) __builtin_prefetch(&map[row]);
  mapped = selection;
  for (int64_t& row : mapped.rows) row = map[row];
}

}  // namespace

Assembler::Assembler(std::span<const TableKernel> kernels, std::vector<Output> outputs)
    : outputs_(std::move(outputs)) {
  int64_t arrays = 0;
  for (const auto& [kernel, map] : kernels) {
    Entry entry{kernel, kUnmapped, {arrays, arrays + kernel->array_count()}};
    if (map) {
      const auto same = [&map = *map](RowMap each) { return each.data() == map.data(); };
      entry.row_map = std::ranges::find_if(row_maps_, same) - row_maps_.begin();
      if (entry.row_map == std::ssize(row_maps_)) row_maps_.push_back(*map);
    }
    arrays = entry.arrays.end;
    work_per_entry_ += kCacheLine + kernel->extra_work_per_entry();  // a short row costs a line
    mapped_ = mapped_ || kernel->mapped();
    kernels_.push_back(std::move(entry));
  }
  if (arrays != std::ssize(outputs_)) throw std::logic_error("each array needs one output");
}

// Calls visit(kernel, its selection, its arrays).
template <class AnyBatch, class Visit>
void Assembler::for_each_kernel(AnyBatch& batch, const Visit& visit) const {
  for (const auto& [kernel, map, arrays] : kernels_) {
    visit(*kernel, map == kUnmapped ? batch.selection : batch.mapped[map],
          std::span(batch.arrays).subspan(arrays.begin, arrays.size()));
  }
}

void Assembler::measure(Batch& batch) const {
  batch.mapped.resize(row_maps_.size());
  for (size_t i = 0; i < row_maps_.size(); ++i)
    map_rows(batch.selection, row_maps_[i], batch.mapped[i]);
  batch.arrays.resize(outputs_.size());
  for_each_kernel(batch, [](const Kernel& kernel, const Selection& selection, auto arrays) {
    kernel.measure(selection, arrays);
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
  for_each_kernel(batch, [&](const Kernel& kernel, const Selection& selection, auto arrays) {
    kernel.fill(selection, entries, arrays);
  });
}

void Assembler::finish(const Batch& batch) const {
  for_each_kernel(batch, [&](const Kernel& kernel, const Selection& selection, auto arrays) {
    kernel.finish(selection, arrays);
  });
}

void Assembler::read_ahead(std::span<const Range> rows) const {
  for (const Entry& entry : kernels_) {
    if (entry.row_map != kUnmapped) continue;  // neighbours in the table need not be in the file
    for (const Range run : rows) entry.kernel->read_ahead(run);
  }
}

void Assembler::keep_idle(int64_t batches) const {
  for (const Output& output : outputs_) {
    if (output.pool) output.pool->keep_idle(batches);
  }
}

}  // namespace batchloom
