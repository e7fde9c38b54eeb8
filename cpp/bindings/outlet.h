#pragma once

#include "batchloom/run/assembler.h"
#include "bindings/bindings.h"
#include "bindings/dlpack.h"

namespace batchloom {

// One key of a batch: its pool, and the way its buffers become Python objects.
class Outlet {
 public:
  // Arrays come out as tensors like `prototype` if its type has a DLPack exchange table that knows
  // its dtype. Otherwise they come out as NumPy arrays, passed through `convert` unless it is None.
  Outlet(py::str name, py::dtype dtype, int64_t rank, const py::object& prototype,
         py::object convert);

  const py::str& name() const { return name_; }
  Output output() const { return {dtype_.itemsize(), pool_}; }
  bool uses_dlpack() const { return exchange_ != nullptr; }

  // The result owns the array's buffer, and returns it to the pool when its last view dies.
  py::object hand_over(Array& array) const;

 private:
  void find_exchange(const py::object& prototype);
  py::object to_numpy(Array& array) const;
  py::object to_tensor(Array& array) const;

  py::str name_;
  py::dtype dtype_;
  int64_t rank_;
  py::object convert_;
  const dlpack::Exchange* exchange_ = nullptr;
  dlpack::DataType tensor_dtype_{};
  std::shared_ptr<Pool> pool_;
};

}  // namespace batchloom
