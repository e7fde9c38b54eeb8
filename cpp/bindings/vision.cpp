// Kernels for torchvision's transforms.
#include "bindings/bindings.h"

namespace batchloom {

void bind_vision(py::module_&) {}

}  // namespace batchloom
