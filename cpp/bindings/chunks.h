#pragma once

#include "bindings/bindings.h"

namespace batchloom {

void bind_chunks(py::module_& module);

}  // namespace batchloom
