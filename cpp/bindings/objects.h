#pragma once

#include "bindings/bindings.h"

namespace batchloom {

void bind_objects(py::module_& module);

}  // namespace batchloom
