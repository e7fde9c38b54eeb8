#include "batchloom/gather/image/key_draws.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace batchloom::image {

int64_t KeyDraws::choose(std::span<const double> weights, Dialect) {
  const double drawn = fraction() * std::accumulate(weights.begin(), weights.end(), 0.0);
  double sum = 0;
  int64_t place = 0;
  for (; place + 1 < std::ssize(weights); ++place) {
    sum += weights[place];
    if (drawn < sum) break;
  }
  return place;
}

// By Taylor's series, since std::exp rounds differently from one platform to the next.
double KeyDraws::exp(double power, bool) {
  constexpr int kTerms = 13;
  constexpr double kVanishing = -700;
  if (power < kVanishing) return 0;
  const double doublings = std::nearbyint(power / std::numbers::ln2);
  const double rest = power - doublings * std::numbers::ln2;
  double sum = 1;
  for (int term = kTerms; term > 0; --term) sum = 1 + sum * (rest / term);
  return std::ldexp(sum, static_cast<int>(doublings));
}

int64_t KeyDraws::whole_share(double end, int64_t count, int64_t place) {
  const auto steps = static_cast<double>(std::max<int64_t>(count - 1, 1));
  return static_cast<int64_t>(end * static_cast<double>(place) / steps);
}

std::vector<float> KeyDraws::blur_weights(int64_t count, double sigma, Dialect) {
  std::vector<double> bell(count);
  for (int64_t tap = 0; tap < count; ++tap) {
    const double distance = static_cast<double>(2 * tap + 1 - count) / (2 * sigma);
    bell[tap] = exp(-distance * distance / 2, true);
  }
  const double total = std::accumulate(bell.begin(), bell.end(), 0.0);
  std::vector<float> weights(count);
  std::ranges::transform(bell, weights.begin(),
                         [total](double height) { return static_cast<float>(height / total); });
  return weights;
}

}  // namespace batchloom::image
