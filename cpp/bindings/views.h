#pragma once

#include "batchloom/core/array_view.h"
#include "bindings/bindings.h"

namespace batchloom {

// Borrows the array: whoever uses the view keeps the array alive.
inline ArrayView view_of(const py::array& array) {
  return {.data = static_cast<const std::byte*>(array.data()),
          .shape = {array.shape(), array.shape() + array.ndim()},
          .strides = {array.strides(), array.strides() + array.ndim()},
          .item_bytes = array.itemsize(),
          .swapped = {}};
}

}  // namespace batchloom
