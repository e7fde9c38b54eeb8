#include "batchloom/core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

namespace batchloom {

void* allocate_aligned(size_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : size_t{kCacheLine}, bytes) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void read_ahead(const std::byte* first, int64_t bytes) {
  // Linux cuts each request to the device's read-ahead size, which is 128 KiB by default.
  constexpr std::uintptr_t kRequest = 128 << 10;
  static const auto page = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto begin = reinterpret_cast<std::uintptr_t>(first);
  const std::uintptr_t end = begin + bytes;
  for (std::uintptr_t at = begin - begin % page; at < end; at += kRequest) {
    madvise(reinterpret_cast<void*>(at), std::min(kRequest, end - at), MADV_WILLNEED);
  }
}

}  // namespace batchloom
