// Compiled without exceptions, so that the handler is reached before any C++ frame is unwound. A
// destructor would not do: under libc++ on Linux, glibc's unwinder crashes on the way to it.
#include "bindings/python/parking.h"

#include <pthread.h>
#include <unistd.h>

namespace batchloom::detail {
namespace {

void park(void*) {
  while (true) pause();
}

}  // namespace

void run_or_park(void (*task)(void*), void* context) {
  pthread_cleanup_push(park, nullptr);
  task(context);
  pthread_cleanup_pop(0);
}

}  // namespace batchloom::detail
