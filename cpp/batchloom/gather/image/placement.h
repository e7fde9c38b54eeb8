#pragma once

#include "batchloom/gather/image/operations.h"

namespace batchloom::image {

// Maps a point of the source to where the operations put it. It is the other way round from a
// warp's own matrix.
Matrix placement(const Operations& operations);

}  // namespace batchloom::image
