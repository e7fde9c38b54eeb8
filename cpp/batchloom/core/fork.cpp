#include "batchloom/core/fork.h"

#include <pthread.h>

#include <atomic>

namespace batchloom {
namespace {

// Written only in a new child, which has one thread.
uint64_t generation = 0;
std::atomic<uint64_t> forks = 0;
[[maybe_unused]] const int registered =
    pthread_atfork([] { ++forks; }, nullptr, [] { ++generation; });

}  // namespace

uint64_t fork_generation() { return generation; }

uint64_t forks_begun() { return forks; }

}  // namespace batchloom
