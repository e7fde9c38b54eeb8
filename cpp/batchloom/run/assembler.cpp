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

}  // namespace

void Assembler::View::apply(const Selection& selection, Selection& view) const {
  for (size_t i = 0; row_map && i < selection.rows.size(); ++i)
    __builtin_prefetch(&(*row_map)[selection.rows[i]]);
  view = selection;
  if (unpadded && view.fixed()) view.rows.resize(view.unpadded_size);
  const auto renumber = [&](const auto& numbers) {
    for (int64_t& row : view.rows) row = numbers[row];
    for (Stretch& stretch : view.stretches) stretch.row = numbers[stretch.row];
  };
  if (row_map) renumber(*row_map);
  if (resident) renumber(*resident);
}

bool Assembler::View::operator==(const View& other) const {
  const auto first = [](const View& view) { return view.row_map ? view.row_map->data() : nullptr; };
  return first(*this) == first(other) && resident == other.resident && unpadded == other.unpadded;
}

Assembler::Assembler(std::span<const TableKernel> kernels, std::vector<Output> outputs,
                     bool fixed_shapes, std::shared_ptr<const FileGuard> files)
    : outputs_(std::move(outputs)), files_(std::move(files)) {
  int64_t arrays = 0;
  for (const auto& [kernel, map, resident] : kernels) {
    Entry entry{kernel, kAsSelected, {arrays, arrays + kernel->array_count()}};
    if (const View view{map, resident, fixed_shapes && kernel->pads_itself()};
        view.moves_rows() || view.unpadded) {
      entry.view = std::ranges::find(views_, view) - views_.begin();
      if (entry.view == std::ssize(views_)) views_.push_back(view);
    }
    arrays = entry.arrays.end;
    work_per_entry_ += kCacheLine + kernel->extra_work_per_entry();  // a short row costs a line
    computes_ = computes_ || kernel->extra_work_per_entry() > 0;
    mapped_ = mapped_ || kernel->mapped();
    kernels_.push_back(std::move(entry));
  }
  if (arrays != std::ssize(outputs_)) throw std::logic_error("each array needs one output");
}

// Calls visit(kernel, its selection, its arrays).
template <class AnyBatch, class Visit>
void Assembler::for_each_kernel(AnyBatch& batch, const Visit& visit) const {
  for (const auto& [kernel, view, arrays] : kernels_) {
    visit(*kernel, view == kAsSelected ? batch.selection : batch.views[view],
          std::span(batch.arrays).subspan(arrays.begin, arrays.size()));
  }
}

void Assembler::measure(Batch& batch) const {
  batch.views.resize(views_.size());
  for (size_t i = 0; i < views_.size(); ++i) views_[i].apply(batch.selection, batch.views[i]);
  batch.arrays.resize(outputs_.size());
  reading([&] {
    for_each_kernel(batch, [](const Kernel& kernel, const Selection& selection, auto arrays) {
      kernel.measure(selection, arrays);
    });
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
  reading([&] {
    for_each_kernel(batch, [&](const Kernel& kernel, const Selection& selection, auto arrays) {
      const Range own{entries.begin, std::min(entries.end, selection.size())};
      if (own.size() > 0) kernel.fill(selection, own, arrays);
    });
  });
}

void Assembler::check_files(std::span<const Batch* const> batches) const {
  int64_t entries = 0;
  for (const Batch* batch : batches) entries += batch->selection.size();
  // So many come from most of the files, and finding out which would save little.
  if (entries * std::ssize(kernels_) >= files_->looks()) return files_->check();
  Sources sources;
  sources.reserve(2 * entries);
  for (const Batch* batch : batches) {
    const Sources& planned = batch->selection.sources;
    if (std::ranges::find(planned, nullptr) != planned.end()) return files_->check();
    sources.insert(sources.end(), planned.begin(), planned.end());
    for_each_kernel(*batch, [&](const Kernel& kernel, const Selection& selection, auto) {
      kernel.add_sources(selection, sources);
    });
  }
  files_->check(std::move(sources));
}

void Assembler::finish(const Batch& batch) const {
  const auto finish_all = [&] {
    for_each_kernel(batch, [&](const Kernel& kernel, const Selection& selection, auto arrays) {
      kernel.finish(selection, arrays);
    });
  };
  // Only a decoder goes back to the source.
  if (!files_ || !computes_) return finish_all();
  files_->reading(finish_all);
  files_->check();
}

void Assembler::read_ahead(std::span<const Range> rows) const {
  for (const Entry& entry : kernels_) {
    // Neighbours in a subset need not be neighbours in the file.
    if (entry.view != kAsSelected && views_[entry.view].moves_rows()) continue;
    for (const Range run : rows) entry.kernel->read_ahead(run);
  }
}

void Assembler::keep_idle(int64_t batches) const {
  for (const Output& output : outputs_) {
    if (output.pool) output.pool->keep_idle(batches);
  }
}

}  // namespace batchloom
