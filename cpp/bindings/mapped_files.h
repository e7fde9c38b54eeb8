#pragma once

#include "bindings/bindings.h"

namespace batchloom {

void bind_mapped_files(py::module_& module);

}  // namespace batchloom
