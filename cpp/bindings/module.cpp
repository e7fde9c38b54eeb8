#include "batchloom/core/simd.h"
#include "bindings/bindings.h"

PYBIND11_MODULE(_core, module) {
  using namespace batchloom;
  module.attr("version") = BATCHLOOM_VERSION;
  module.attr("compiler") = BATCHLOOM_COMPILER;
  module.attr("simd") = simd_name(simd_level());
  bind_plans(module);
  bind_columns(module);
  bind_outlets(module);
  bind_batches(module);
}
