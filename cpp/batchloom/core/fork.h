#pragma once

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Differs between a process and its forked child. Cheaper than getpid(), which is a system call.
uint64_t fork_generation();

// Rises in the parent, just before each fork.
uint64_t forks_begun();

}  // namespace batchloom
