#include "batchloom/order/blend.h"

#include <stdexcept>

#include "batchloom/order/part_queues.h"

namespace batchloom {

Blend::Blend(std::span<const double> weights, Settings settings, std::optional<Origin> origin)
    : weights_(weights.begin(), weights.end()),
      settings_(settings),
      origin_(std::move(origin)),
      mixer_(weights, settings.round, settings.spread, settings.hand) {}

Blend::Draws::Draws(const Blend& blend, Key seed, int64_t epoch)
    : blend_(&blend), key_(MixKeys(seed, blend.settings_.shuffle).turns) {
  require_countable(epoch, blend.size());
  fresh_start_ = epoch * blend.size();
  most_turns_ = fresh_start_ + blend.size();
  if (!blend.origin_ || epoch < blend.origin_->epoch) return;

  const Origin& origin = *blend.origin_;
  const int64_t since = (epoch - origin.epoch) * blend.size() - origin.position;
  const int128_t most =
      int128_t{std::max(origin.drawn, std::ranges::max(origin.turns))} + since + blend.size();
  if (most + blend.settings_.round + Mixer::kLargestHand > INT64_MAX) {
    throw std::invalid_argument("this epoch of the mix is past 2^63 draws in all");
  }
  most_turns_ = std::max(most_turns_, static_cast<int64_t>(most));
  takeover_ = epoch == origin.epoch ? origin.position : 0;
  start_ = origin.drawn + since;
  for (int64_t part = 0; part < blend.parts(); ++part) {
    leads_.push_back(origin.turns[part] - mixed_turns(origin.drawn, part));
  }
}

int64_t Blend::Draws::mixed_turns(int64_t drawn, int64_t part) const {
  const int64_t round = blend_->settings_.round;
  return blend_->mixer_.turns_before(key_, drawn / round, drawn % round, part);
}

}  // namespace batchloom
