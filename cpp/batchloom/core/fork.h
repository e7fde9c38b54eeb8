#pragma once

#include <pthread.h>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Differs between a process and its forked child. Cheaper than getpid(), which is a system call.
uint64_t fork_generation();

// Rises in the parent, just before each fork.
uint64_t forks_begun();

// Has each fork() hold this lock, so that a child finds it free and what it guards whole.
template <auto& kLock>
int hold_across_forks() {
  return pthread_atfork([] { kLock.lock(); }, [] { kLock.unlock(); }, [] { kLock.unlock(); });
}

}  // namespace batchloom
