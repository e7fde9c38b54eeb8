// While the interpreter exits, Python ends a daemon thread that asks for the GIL by unwinding it,
// which would run our destructors without the GIL. Such a thread is parked instead.
#pragma once

namespace batchloom {
namespace detail {

void run_or_park(void (*task)(void*), void* context);

}  // namespace detail

// Runs a call into Python's C API that may have to take the GIL. It must not throw.
template <class Call>
auto parking(const Call& c_call) {
  decltype(c_call()) result{};
  auto task = [&] { result = c_call(); };
  detail::run_or_park([](void* context) { (*static_cast<decltype(task)*>(context))(); }, &task);
  return result;
}

}  // namespace batchloom
