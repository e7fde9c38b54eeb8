#pragma once

#include "bindings/runtime/exporter.h"

namespace batchloom {

// Something to ask before each batch, and the answer for as long as the data has stayed put.
using Watch = std::pair<py::object, py::object>;

// Columns and exporters, with the Python objects that the columns borrow from.
class BatchMaker {
 public:
  // A batch is a dict if `collate` is None, its values if it is `list`, and else `collate(dict)`.
  BatchMaker(std::vector<std::shared_ptr<const Kernel>> columns,
             std::vector<std::shared_ptr<const Exporter>> exporters, py::object loan,
             std::vector<Watch> watches, py::object collate);

  const Assembler& assembler() const { return assembler_; }

  // Whether the borrowed memory has gone elsewhere, so that this maker must be replaced.
  bool stale() const;

  bool exporters_allocate() const { return exporters_allocate_; }

  // Gives a measured batch its memory. Returns the arrays that exporters made themselves.
  py::dict allocate(Batch& batch) const;

  // Adds the pooled arrays of a filled batch to those.
  py::object hand_over(Batch& batch, py::dict result) const;

  // Makes one batch from its selection, on this thread.
  py::object make(Batch& batch) const;

 private:
  std::vector<std::shared_ptr<const Exporter>> exporters_;
  bool exporters_allocate_;
  py::object loan_;
  std::vector<Watch> watches_;
  py::object collate_;
  Assembler assembler_;
};

}  // namespace batchloom
