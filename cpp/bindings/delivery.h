#pragma once

#include "bindings/outlet.h"

namespace batchloom {

// Something to ask before each batch, and the answer for as long as the data has stayed put.
using Watch = std::pair<py::object, py::object>;

// Columns and outlets, with the Python objects that the columns borrow from.
class Delivery {
 public:
  // A batch is a dict if `collate` is None, its values if it is `list`, and else `collate(dict)`.
  Delivery(std::vector<std::shared_ptr<const Column>> columns,
           std::vector<std::shared_ptr<const Outlet>> outlets, py::object loan,
           std::vector<Watch> watches, py::object collate);

  const Assembler& assembler() const { return assembler_; }

  // Whether the borrowed memory has gone elsewhere, so that this delivery must be replaced.
  bool stale() const;

  bool outlets_allocate() const { return outlets_allocate_; }

  // Gives a measured batch its memory. Returns the arrays that outlets made themselves.
  py::dict allocate(Batch& batch) const;

  // Adds the pooled arrays of a filled batch to those.
  py::object hand_over(Batch& batch, py::dict result) const;

  // Makes one batch from its selection, on this thread.
  py::object make(Batch& batch) const;

 private:
  std::vector<std::shared_ptr<const Outlet>> outlets_;
  bool outlets_allocate_;
  py::object loan_;
  std::vector<Watch> watches_;
  py::object collate_;
  Assembler assembler_;
};

}  // namespace batchloom
