#pragma once

#include "bindings/runtime/exporter.h"

namespace batchloom {

// Kernels and exporters: all that it takes to turn a selection into Python objects.
//
// The garbage collector cannot see into it, so it holds nothing that could refer back to a loader.
// That also keeps the collector from freeing memory which a worker is reading.
class BatchMaker {
 public:
  using Exporters = std::vector<std::shared_ptr<const Exporter>>;

  // `borrowed` keeps the kernels' memory alive. A batch is a dict, or `as_list` just its values.
  BatchMaker(std::span<const TableKernel> kernels, Exporters exporters, py::object borrowed,
             bool as_list, bool fixed_shapes, std::shared_ptr<const FileGuard> files);

  const Assembler& assembler() const { return assembler_; }
  bool exporters_allocate() const { return exporters_allocate_; }

  // Gives a measured batch its memory. Returns a list with the arrays that exporters made
  // themselves, or null if none does.
  py::object allocate(Batch& batch) const;

  // Joins those and the pooled arrays of a filled batch.
  py::object hand_over(Batch& batch, const py::handle& allocated) const;

  // Makes one batch from its selection, on this thread, or on `threads` if it is large.
  py::object make(Batch& batch, int64_t threads = 1) const;

 private:
  Exporters exporters_;
  bool exporters_allocate_;
  py::object borrowed_;
  bool as_list_;
  Assembler assembler_;
};

}  // namespace batchloom
