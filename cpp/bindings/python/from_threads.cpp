#include "bindings/python/from_threads.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "bindings/python/gil.h"

namespace batchloom {
namespace {

std::atomic<bool> python_closed = false;
std::atomic<int> tasks_in_python = 0;
thread_local int own_tasks_in_python = 0;

struct CountedTask {
  CountedTask() {
    ++own_tasks_in_python;
    ++tasks_in_python;
  }
  ~CountedTask() {
    --tasks_in_python;
    --own_tasks_in_python;
  }
};

void close_python_to_threads() {
  python_closed = true;
  without_gil([] {
    while (tasks_in_python > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  });
}

}  // namespace

void close_python_to_threads_at_exit() {
  [[maybe_unused]] static const bool once = [] {
    pthread_atfork(nullptr, nullptr, [] { tasks_in_python = own_tasks_in_python; });
    py::module_::import("atexit").attr("register")(py::cpp_function(close_python_to_threads));
    return true;
  }();
}

void with_python(const std::function<void()>& task) {
  const CountedTask counted;
  if (python_closed) return;
  const py::gil_scoped_acquire_simple gil;
  try {
    task();
  } catch (const py::error_already_set& error) {
    on_main_thread([type = error.type(), value = error.value(), trace = error.trace()] {
      PyErr_Restore(type.inc_ref().ptr(), value.inc_ref().ptr(), trace.inc_ref().ptr());
    });
  }
}

bool inside_kernel() { return own_tasks_in_python > 0; }

void on_main_thread(std::function<void()> task) {
  using Task = std::function<void()>;
  const auto run = [](void* pointer) {
    (*std::unique_ptr<Task>(static_cast<Task*>(pointer)))();
    return PyErr_Occurred() ? -1 : 0;
  };
  Py_AddPendingCall(run, new Task(std::move(task)));
}

}  // namespace batchloom
