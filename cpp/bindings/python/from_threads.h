// Running Python code from a kernel's `fill`, on whichever thread that is.
#pragma once

#include <functional>

#include "bindings/bindings.h"

namespace batchloom {

// Makes the interpreter's exit wait for such code, and lets none start afterwards. Without that, a
// worker would be stopped as it asks for the GIL, and whoever joins it would wait for ever.
void close_python_to_threads_at_exit();

// Runs `task` with the GIL, unless the interpreter is exiting. No Python error may leave a `fill`,
// so one that `task` throws is raised on the main thread, as that of a signal handler is.
void with_python(const std::function<void()>& task);

// Whether this thread is inside `with_python`. It may then be a stream's worker, on which the
// garbage collector is destroying that very stream.
bool inside_kernel();

// Leaves `task` for the main thread, which runs it soon and with the GIL. It is dropped, but not
// destroyed, if Python's short queue for these is full.
void on_main_thread(std::function<void()> task);

}  // namespace batchloom
