// Kernels for sparse rows and Arrow's buffers.
#include "bindings/bindings.h"

namespace batchloom {

void bind_sparse(py::module_&) {}

}  // namespace batchloom
