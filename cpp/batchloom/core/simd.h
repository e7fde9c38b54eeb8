// Run-time choice of vector instructions.
#pragma once

#include <type_traits>

#include "batchloom/core/arithmetic.h"

// For the helpers of a vectorised kernel: left out of line, they would use the baseline's vectors.
#define BATCHLOOM_INLINE __attribute__((always_inline))

// Before a loop whose steps do not depend on each other, where the compiler cannot see that.
#if defined(__clang__)
#define BATCHLOOM_NO_OVERLAP _Pragma("clang loop vectorize(assume_safety)")
#else
#define BATCHLOOM_NO_OVERLAP _Pragma("GCC ivdep")
#endif

namespace batchloom {

enum class Simd { baseline, avx2, avx512 };

// The best that this CPU has, or less if the variable BATCHLOOM_SIMD names less.
Simd simd_level();
const char* simd_name(Simd level);

template <size_t kBytes>
using VectorBytes = std::integral_constant<size_t, kBytes>;

// gcc ignores the attribute in an alias template.
template <class T, size_t kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};

// A vector of `kBytes` bytes.
template <class T, size_t kBytes>
using SimdVector = typename VectorOf<T, kBytes>::Type;

#if defined(__x86_64__)
namespace detail {

// Explicit targets, because `target_clones` crashes under ThreadSanitizer.
template <class Kernel>
[[gnu::target("avx2,bmi2,fma")]] void run_avx2(const Kernel& kernel) {
  kernel(VectorBytes<32>{});
}

template <class Kernel>
[[gnu::target("avx2,bmi2,fma,avx512f,avx512bw,avx512dq,avx512vl")]] void run_avx512(
    const Kernel& kernel) {
  kernel(VectorBytes<64>{});
}

}  // namespace detail
#endif

// Compiles `kernel`, a BATCHLOOM_INLINE lambda that takes the vector width, once for each
// instruction set, and runs the best version.
template <class Kernel>
void vectorised(const Kernel& kernel) {
#if defined(__x86_64__)
  const Simd level = simd_level();
  if (level == Simd::avx512) return detail::run_avx512(kernel);
  if (level == Simd::avx2) return detail::run_avx2(kernel);
#endif
  kernel(VectorBytes<16>{});
}

}  // namespace batchloom
