#include "batchloom/core/fork.h"

#include <pthread.h>

namespace batchloom {
namespace {

// Written only in a new child, which has one thread.
uint64_t generation = 0;
[[maybe_unused]] const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });

}  // namespace

uint64_t fork_generation() { return generation; }

}  // namespace batchloom
