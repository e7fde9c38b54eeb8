#pragma once

#include "batchloom/gather/ragged.h"
#include "bindings/bindings.h"

namespace batchloom {

// Frames from a Python object. Its `decode(row, first, end)` gives a contiguous array in the
// batch's dtype and with its shape of a frame. Its `try_decode` gives that, or None.
std::shared_ptr<const FrameDecoder> python_frame_decoder(const py::object& decoder);

}  // namespace batchloom
