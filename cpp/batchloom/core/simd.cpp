#include "batchloom/core/simd.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace batchloom {
namespace {

Simd supported_level() {
#if defined(__x86_64__)
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                    __builtin_cpu_supports("fma");
  if (!avx2) return Simd::baseline;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? Simd::avx512 : Simd::avx2;
#else
  return Simd::baseline;
#endif
}

Simd allowed_level() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): read once, as the module is imported
  const char* variable = std::getenv("BATCHLOOM_SIMD");
  const std::string name = variable ? variable : "";
  if (name.empty()) return Simd::avx512;
  for (const Simd level : {Simd::baseline, Simd::avx2, Simd::avx512}) {
    if (name == simd_name(level)) return level;
  }
  throw std::invalid_argument("BATCHLOOM_SIMD must be baseline, avx2 or avx512, not " + name);
}

}  // namespace

Simd simd_level() {
  static const Simd level = std::min(supported_level(), allowed_level());
  return level;
}

const char* simd_name(Simd level) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(level)];
}

}  // namespace batchloom
