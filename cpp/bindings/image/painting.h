// The values that Python describes a painting with.
#pragma once

#include "batchloom/gather/image/operations.h"
#include "batchloom/gather/image/palette.h"
#include "bindings/bindings.h"

namespace batchloom::image {

// `_core.Operations`.
struct Painting {
  Operations operations;
  int64_t source_channels = 0;

  int64_t channels() const { return operations.channels(source_channels); }
};

// `_core.Palette`.
struct TypedPalette {
  std::shared_ptr<const Palette> palette;
  py::dtype dtype;  // of its items
};

// The number of one of a palette's extra items, or three levels.
using AnyFill = std::variant<int, Colour>;

inline Fill fill_of(const AnyFill& fill) {
  const int* item = std::get_if<int>(&fill);
  return item ? Fill{.item = *item} : Fill{.colour = std::get<Colour>(fill)};
}

}  // namespace batchloom::image
