#pragma once

#include "batchloom/gather/image/effects/effect.h"

namespace batchloom {

// Python's `Effect`. pybind11 would convert the bare variant, and not hold it.
struct BoundEffect {
  image::Effect effect;
};

}  // namespace batchloom
