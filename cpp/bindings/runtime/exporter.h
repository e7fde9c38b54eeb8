#pragma once

#include "batchloom/run/assembler.h"
#include "bindings/bindings.h"
#include "bindings/runtime/dlpack.h"

namespace batchloom {

// One key of a batch: its pool, and the way its buffers become Python objects.
class Exporter {
 public:
  // Arrays come out as tensors like `prototype` if its type has a DLPack exchange table that knows
  // its dtype. Otherwise they come out as NumPy arrays, passed through `convert` unless it is None.
  // With `allocator`, a function from a shape to a new array and its address, the pool is not used.
  Exporter(py::str name, py::dtype dtype, int64_t rank, const py::object& prototype,
           py::object convert, py::object allocator);

  const py::str& name() const { return name_; }
  Output output() const { return {dtype_.itemsize(), allocates() ? nullptr : pool_}; }
  const Pool& pool() const { return *pool_; }
  bool uses_dlpack() const { return exchange_ != nullptr; }
  bool allocates() const { return !allocator_.is_none(); }

  // Points the array at the memory of the result.
  py::object allocate(Array& array) const;

  // The result owns the array's buffer, and returns it to the pool when its last view dies.
  py::object hand_over(Array& array) const;

  // The same for a C-contiguous array that Python has filled. It is copied only for an allocator.
  py::object adopt(const py::array& filled) const;

 private:
  void find_exchange(const py::object& prototype);
  py::object to_numpy(Array& array) const;

  py::str name_;
  py::dtype dtype_;
  int64_t rank_;
  py::object convert_;
  py::object allocator_;
  const dlpack::Exchange* exchange_ = nullptr;
  dlpack::DataType tensor_dtype_{};
  std::shared_ptr<Pool> pool_;
};

}  // namespace batchloom
