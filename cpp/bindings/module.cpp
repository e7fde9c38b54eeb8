#include "batchloom/core/simd.h"
#include "bindings/bindings.h"
#include "bindings/python/errors.h"

PYBIND11_MODULE(_core, module) {
  using namespace batchloom;
  py::register_local_exception_translator(translate_exception);
  module.attr("version") = BATCHLOOM_VERSION;
  module.attr("compiler") = BATCHLOOM_COMPILER;
  module.attr("simd") = simd_name(simd_level());
  bind_row_plans(module);
  bind_sequence_plans(module);
  bind_epochs(module);
  bind_columns(module);
  bind_effects(module);
  bind_bytes(module);
  bind_painting(module);
  bind_images(module);
  bind_steps(module);
  bind_vision(module);
  bind_sparse(module);
  bind_mapped_files(module);
  bind_exporters(module);
  bind_batch_maker(module);
  bind_batch_iterator(module);
  bind_stream_source(module);
  bind_selection(module);
  bind_tensors(module);
  bind_shared_pool(module);
  bind_collate(module);
  bind_gather(module);
  bind_graph_joiner(module);
  bind_exit_status(module);
  bind_deepks(module);
  bind_mxnet_states(module);
}
