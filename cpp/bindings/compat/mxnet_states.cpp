// A write to some lanes of float32 arrays, as a C callback for another framework to schedule.
#include <algorithm>
#include <array>

#include "bindings/bindings.h"

namespace batchloom {
namespace {

using std::int64_t;
using std::uintptr_t;

// An array's address, and its shape as (outer, lanes, inner).
using Layout = std::array<int64_t, 4>;

struct LaneFill {
  std::vector<Layout> arrays;
  std::vector<int64_t> lanes;
  float value;
};

void run(void* /*context*/, void* argument) {
  const auto& fill = *static_cast<const LaneFill*>(argument);
  for (const auto& [address, outer, lane_count, inner] : fill.arrays) {
    auto* data = reinterpret_cast<float*>(address);
    for (int64_t block = 0; block < outer; ++block, data += lane_count * inner) {
      for (const int64_t lane : fill.lanes) {
        if (lane < lane_count) std::fill_n(data + lane * inner, inner, fill.value);
      }
    }
  }
}

void destroy(void* argument) { delete static_cast<LaneFill*>(argument); }

}  // namespace

void bind_mxnet_states(py::module_& module) {
  // The addresses of the callback, its argument and the argument's deleter.
  module.def("lane_fill", [](std::vector<Layout> arrays, std::vector<int64_t> lanes, float value) {
    auto* fill = new LaneFill{std::move(arrays), std::move(lanes), value};
    return std::tuple(reinterpret_cast<uintptr_t>(&run), reinterpret_cast<uintptr_t>(fill),
                      reinterpret_cast<uintptr_t>(&destroy));
  });
}

}  // namespace batchloom
