// torch sums a whole two-dimensional kernel for each level, as one chain of fused multiply-adds in
// float32. A separable blur is far cheaper, and rounds to the same level unless its sum is close to
// a half. So only those few sums are made again as torch makes them.
#include <cmath>
#include <cstring>
#include <numeric>
#include <span>

#include "batchloom/gather/image/effects/kernels.h"

namespace batchloom::image::kernels {
namespace {

using Weights = std::span<const float>;

// The most that rounding changes a float32 below 256.
constexpr double kRounding = 0x1p-17;

// Sums are made this many at a time, and rows of floats are padded to a multiple of it.
constexpr int64_t kBlock = 32;

double total(Weights weights) { return std::accumulate(weights.begin(), weights.end(), 0.0); }

void check(Weights weights, int64_t length) {
  require(weights.size() % 2 == 1 && std::abs(total(weights) - 1) < 1e-3 &&
              std::ranges::min(weights) >= 0,
          "a blur needs an odd number of weights, none negative, that sum to 1");
  require(std::ssize(weights) / 2 < length, "a blur must reach less far than the image is long");
}

// The middle weights, without those that are too light to matter.
Weights trimmed(Weights weights) {
  while (weights.size() > 1 && 255 * (weights.front() + weights.back()) < 4 * kRounding) {
    weights = weights.subspan(1, weights.size() - 2);
  }
  return weights;
}

// How far torch's sum, with the `kernel`, can be from the separable one.
float doubt(const Blur& blur, Weights kernel, Weights across, Weights down) {
  // One rounding for each addition; the products of the two passes and of the kernel have two each.
  double bound = kRounding * static_cast<double>(across.size() + down.size() + 8);
  bound += 256 * (total(blur.horizontal) - total(across) + total(blur.vertical) - total(down));
  for (const float weight : kernel) bound += std::min(kRounding, 256.0 * weight);
  return static_cast<float>(bound);
}

// out[x] is the sum over the taps of `weights[tap] * line(tap)[x]`.
template <size_t kBytes, class Line>
BATCHLOOM_INLINE inline void weigh(Weights weights, const Line& line, int64_t length, float* out) {
  using Floats = SimdVector<float, kBytes>;
  constexpr int64_t kLanes = kBytes / sizeof(float);
  for (int64_t x = 0; x < length; x += kBlock) {
    Floats sums[kBlock / kLanes] = {};
    for (int64_t tap = 0; tap < std::ssize(weights); ++tap) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kBlock / kLanes; ++i) {
        Floats levels;
        std::memcpy(&levels, line(tap) + x + i * kLanes, kBytes);
        sums[i] += levels * weights[tap];
      }
    }
#pragma GCC unroll 8
    for (int64_t i = 0; i < kBlock / kLanes; ++i)
      std::memcpy(out + x + i * kLanes, &sums[i], kBytes);
  }
}

// Rounds half to even, for a sum that is not negative.
BATCHLOOM_INLINE inline float rounded(float sum) { return (sum + 0x1p23F) - 0x1p23F; }

// A level to be made again: the corner of its window in the source, and its place in the result.
struct Doubtful {
  const uint8_t* corner;
  uint8_t* level;
};

// Blurs separably. The source has a margin for all of the blur's weights.
std::vector<Doubtful> estimate(const Blur& blur, Weights kernel, const Pixels& source, Image& out) {
  const Weights across = trimmed(blur.horizontal);
  const Weights down = trimmed(blur.vertical);
  const float sure = 0.5F - doubt(blur, kernel, across, down);
  const int64_t top = down.data() - blur.vertical.data();
  const int64_t left = across.data() - blur.horizontal.data();
  const int64_t channels = source.channels;
  const int64_t length = out.pixels().row_stride;
  const int64_t reach = (std::ssize(across) - 1) * channels;
  const int64_t padded = round_up(length, kBlock);
  std::vector<float> memory(padded * (std::ssize(down) + 2) + reach);
  std::vector<float*> lines(down.size());  // the latest rows, blurred across, oldest first
  for (int64_t i = 0; i < std::ssize(down); ++i) lines[i] = memory.data() + i * padded;
  std::vector<uint8_t> marks(length);
  std::vector<Doubtful> doubtful;
  vectorised([&](auto vector) BATCHLOOM_INLINE {
    float* sums = lines.back() + padded;
    float* levels = sums + padded;
    uint8_t* marked = marks.data();
    for (int64_t y = 1 - std::ssize(down); y < out.pixels().size.height; ++y) {
      std::copy_n(source.at(top + y + std::ssize(down) - 1, left), length + reach, levels);
      // clang 14 cannot compile the result of std::ranges::rotate.
      std::rotate(lines.begin(), lines.begin() + 1, lines.end());
      weigh<vector>(
          across, [&](int64_t tap) { return levels + tap * channels; }, length, lines.back());
      if (y < 0) continue;
      weigh<vector>(down, [&](int64_t tap) { return lines[tap]; }, length, sums);
      uint8_t* to = out.row(y);
      const float limit = sure;
      BATCHLOOM_NO_OVERLAP
      for (int64_t x = 0, end = length; x < end; ++x) {
        to[x] = static_cast<uint8_t>(static_cast<int>(rounded(sums[x])));
        marked[x] = std::abs(sums[x] - rounded(sums[x])) >= limit;
      }
      for (int64_t x = 0; const void* mark = std::memchr(marked + x, 1, length - x); ++x) {
        x = static_cast<const uint8_t*>(mark) - marked;
        doubtful.push_back({source.at(y) + x, to + x});
      }
    }
  });
  return doubtful;
}

// Makes several sums at once, since each step of one waits for the step before.
void sum_as_torch(std::span<const Doubtful> doubtful, Weights kernel, int64_t kernel_width,
                  const Pixels& source) {
  constexpr size_t kChains = 8;
  vectorised([&](auto) BATCHLOOM_INLINE {
    for (size_t first = 0; first < doubtful.size(); first += kChains) {
      std::array<Doubtful, kChains> chains;
      for (size_t i = 0; i < kChains; ++i) chains[i] = doubtful[(first + i) % doubtful.size()];
      std::array<float, kChains> sums{};
      for (int64_t y = 0; y < std::ssize(kernel) / kernel_width; ++y) {
        for (int64_t x = 0; x < kernel_width; ++x) {
          const int64_t offset = y * source.row_stride + x * source.channels;
          const float weight = kernel[y * kernel_width + x];
#pragma GCC unroll 8
          for (size_t i = 0; i < kChains; ++i) {
            sums[i] = std::fma(static_cast<float>(chains[i].corner[offset]), weight, sums[i]);
          }
        }
      }
      for (size_t i = 0; i < kChains; ++i)
        *chains[i].level = static_cast<uint8_t>(rounded(sums[i]));
    }
  });
}

int64_t reflected(int64_t place, int64_t length) {
  return place < length ? std::abs(place) : 2 * (length - 1) - place;
}

}  // namespace

Image run(const Blur& effect, const Pixels& pixels) {
  check(effect.horizontal, pixels.size.width);
  check(effect.vertical, pixels.size.height);
  const Size window{std::ssize(effect.vertical), std::ssize(effect.horizontal)};
  std::vector<float> kernel;
  kernel.reserve(window.height * window.width);
  for (const float down : effect.vertical) {
    for (const float across : effect.horizontal) kernel.push_back(down * across);
  }
  const Image source = with_margin(pixels, {window.height / 2, window.width / 2}, reflected);
  Image out(pixels.size, pixels.channels);
  sum_as_torch(estimate(effect, kernel, source.pixels(), out), kernel, window.width,
               source.pixels());
  return out;
}

}  // namespace batchloom::image::kernels
