// A failing exit status for a Python program that has otherwise ended well.
#include <cstdio>
#include <cstdlib>

#include "bindings/bindings.h"

namespace batchloom {
namespace {

// The C library runs this after Python has closed its files, which `os._exit` would lose.
void fail_unless_failing(int status, void*) {
  if (status != 0) return;
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

void bind_exit_status(py::module_& module) {
  module.def("fail_at_exit", [] {
#ifdef __GLIBC__
    on_exit(fail_unless_failing, nullptr);
#else
    std::atexit([] { fail_unless_failing(0, nullptr); });
#endif
  });
}

}  // namespace batchloom
