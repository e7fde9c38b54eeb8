#pragma once

#include <cstdlib>
#include <new>
#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

constexpr int64_t kCacheLine = 64;

// Aligned to a cache line, and on huge pages if large: those take far fewer faults to fill. Null on
// failure. Release with std::free.
void* allocate_aligned(size_t bytes);

// Asks the system to start reading this part of a mapped file.
void read_ahead(const std::byte* first, int64_t bytes);

template <class T>
struct LargeAllocator {
  using value_type = T;

  LargeAllocator() = default;
  template <class Other>
  explicit LargeAllocator(const LargeAllocator<Other>&) {}

  T* allocate(size_t count) {
    if (void* memory = allocate_aligned(count * sizeof(T))) return static_cast<T*>(memory);
    throw std::bad_alloc();
  }
  void deallocate(T* memory, size_t) { std::free(memory); }
  bool operator==(const LargeAllocator&) const = default;
};

// For a number for each row of a data set.
using Indices = std::vector<int64_t, LargeAllocator<int64_t>>;

}  // namespace batchloom
