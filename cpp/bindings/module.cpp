#include <new>
#include <stdexcept>

#include "batchloom/core/simd.h"
#include "bindings/bindings.h"

namespace {

// pybind11 would pass on the C++ library's own words, and length_error as a ValueError.
void translate_lack_of_memory(std::exception_ptr thrown) {
  constexpr const char* kMessage = "there is not enough memory for a batch or a plan of this size";
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    PyErr_SetString(PyExc_MemoryError, kMessage);
  } catch (const std::length_error&) {
    PyErr_SetString(PyExc_MemoryError, kMessage);
  }
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  using namespace batchloom;
  py::register_local_exception_translator(translate_lack_of_memory);
  module.attr("version") = BATCHLOOM_VERSION;
  module.attr("compiler") = BATCHLOOM_COMPILER;
  module.attr("simd") = simd_name(simd_level());
  bind_row_plans(module);
  bind_sequence_plans(module);
  bind_epochs(module);
  bind_columns(module);
  bind_images(module);
  bind_exporters(module);
  bind_batch_maker(module);
  bind_deepks(module);
  bind_mxnet_states(module);
  bind_batches(module);
}
