#include "batchloom/compat/torchvision/torch_draws.h"

#include <cmath>
#include <cstring>
#include <stdexcept>

namespace batchloom::torchvision {

TorchDraws::TorchDraws(std::span<std::uint8_t> state, UniformRule rule, Oracle& oracle)
    : state_(state), rule_(rule), oracle_(oracle) {
  load();
}

void TorchDraws::load() {
  if (state_.empty()) return;
  const bool whole = state_.size() >= sizeof random_;
  if (whole) std::memcpy(&random_, state_.data(), sizeof random_);
  if (!whole || !random_.valid()) {
    throw std::invalid_argument("torch's generator has an unknown state");
  }
}

void TorchDraws::store() {
  if (!state_.empty()) std::memcpy(state_.data(), &random_, sizeof random_);
}

void TorchDraws::mark() {
  store();
  marked_.assign(state_.begin(), state_.end());
}

void TorchDraws::rewind() {
  std::ranges::copy(marked_, state_.begin());
  load();
}

double TorchDraws::uniform(image::Bounds bounds) {
  const auto low = static_cast<float>(bounds[0]);
  const auto high = static_cast<float>(bounds[1]);
  const float share = random_.fraction();
  const float value = rule_.fused ? std::fma(share, high - low, low) : share * (high - low) + low;
  return rule_.wraps && value == high ? low : value;
}

int64_t TorchDraws::choose(std::span<const double> weights, image::Dialect dialect) {
  store();
  const int64_t place = oracle_.choose(weights, dialect);
  load();
  return place;
}

image::Erase TorchDraws::noise(image::Size size) {
  store();
  image::Erase erase;
  erase.items = oracle_.normal(size);
  load();
  return erase;
}

double TorchDraws::exp(double power, bool exactly) {
  return exactly ? oracle_.exp(power) : std::exp(power);
}

// torch works in float32, which matters only next to a whole number.
int64_t TorchDraws::whole_share(double end, int64_t count, int64_t place) {
  if (place == 0) return 0;
  const double share = end * static_cast<double>(place) / static_cast<double>(count - 1);
  const bool in_doubt = std::abs(share - std::round(share)) <= end * 1e-6;
  return static_cast<int64_t>(in_doubt ? oracle_.linspace(end, count, place) : share);
}

std::vector<float> TorchDraws::blur_weights(int64_t count, double sigma, image::Dialect dialect) {
  return oracle_.blur_weights(count, sigma, dialect);
}

}  // namespace batchloom::torchvision
