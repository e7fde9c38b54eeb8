#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "batchloom/core/file_guard.h"
#include "batchloom/gather/kernel.h"
#include "batchloom/run/resident_rows.h"

namespace batchloom {

struct Batch {
  Selection selection;
  std::vector<Selection> views;  // the selection as kernels with a row map, or no padding, see it
  std::vector<Array> arrays;
  int64_t bytes = 0;
  int64_t work = 0;  // what filling it costs, in bytes of memory traffic
};

// A loop holds the last batch while it asks for the next, and its model may hold one more.
constexpr int64_t kBatchesHeldByCaller = 3;

// Where one array of each batch comes from.
struct Output {
  int64_t item_bytes;
  std::shared_ptr<Pool> pool;  // null if a framework supplies the memory
};

// Row r of a table is row map[r] of its columns. It is borrowed, and every entry is a valid row.
using RowMap = std::span<const int64_t>;

// A kernel, and how its column is subset.
struct TableKernel {
  std::shared_ptr<const Kernel> kernel;
  std::optional<RowMap> row_map;
  std::optional<ResidentRows> resident;  // unless the kernel holds all of the column
};

// The stages from a selection to a finished batch. Safe to use from several threads.
class Assembler {
 public:
  // There is one output for each array of each kernel, in order. `fixed_shapes` says whether
  // selections will have been padded. `files` guards those that the kernels map, or is null.
  Assembler(std::span<const TableKernel> kernels, std::vector<Output> outputs, bool fixed_shapes,
            std::shared_ptr<const FileGuard> files);

  // Whether a kernel reads a mapped file.
  bool mapped() const { return mapped_; }

  // Whether batches must pass `check_files` after `fill`, before they are delivered.
  bool watches_files() const { return files_ != nullptr; }

  // Throws if a mapped file that these batches were read from has changed.
  void check_files(std::span<const Batch* const> batches) const;

  // Whether a kernel's time goes on computing, as in decoding, and not on memory traffic.
  bool computes() const { return computes_; }

  // Calls `read`, which may read the table's mapped files on behalf of a batch that is not yet
  // filled.
  template <class Read>
  void reading(const Read& read) const {
    files_ ? files_->reading(read) : read();
  }

  // Whether so much work surely takes only microseconds, so that other threads need not run.
  bool quick(int64_t work) const { return work < (256 << 10) && !mapped_; }

  // Works out the batch's shapes, bytes and work from its selection.
  void measure(Batch& batch) const;
  void allocate(Batch& batch) const;
  void fill(const Batch& batch, Range entries) const;
  void finish(const Batch& batch) const;  // on the thread that takes the batch

  void read_ahead(std::span<const Range> rows) const;

  // Lets the pools keep the buffers of this many batches.
  void keep_idle(int64_t batches) const;

 private:
  static constexpr int64_t kAsSelected = -1;

  struct View {
    std::optional<RowMap> row_map;
    std::optional<ResidentRows> resident;
    bool unpadded;

    bool moves_rows() const { return row_map || resident; }
    void apply(const Selection& selection, Selection& view) const;
    bool operator==(const View& other) const;
  };

  struct Entry {
    std::shared_ptr<const Kernel> kernel;
    int64_t view;  // in `views_`
    Range arrays;
  };

  template <class AnyBatch, class Visit>
  void for_each_kernel(AnyBatch& batch, const Visit& visit) const;

  std::vector<Entry> kernels_;
  std::vector<View> views_;  // each once, however many kernels share it
  std::vector<Output> outputs_;
  std::shared_ptr<const FileGuard> files_;
  int64_t work_per_entry_ = 0;
  bool computes_ = false;
  bool mapped_ = false;
};

}  // namespace batchloom
