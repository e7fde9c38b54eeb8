#include "batchloom/core/simd.h"
#include "bindings/bindings.h"

PYBIND11_MODULE(_core, module) {
  using namespace batchloom;
  module.attr("version") = BATCHLOOM_VERSION;
  module.attr("compiler") = BATCHLOOM_COMPILER;
  module.attr("simd") = simd_name(simd_level());
  bind_row_plans(module);
  bind_sequence_plans(module);
  bind_epochs(module);
  bind_columns(module);
  bind_images(module);
  bind_outlets(module);
  bind_deliveries(module);
  bind_frame_queues(module);
  bind_lane_fills(module);
  bind_batches(module);
}
