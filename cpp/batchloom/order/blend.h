#pragma once

#include <optional>

#include "batchloom/order/mixer.h"

namespace batchloom {

// An endless run of draws from weighted parts, cut into epochs. Each draw is its part's next turn.
// It can take over from a run that had other weights or other epochs.
class Blend {
 public:
  struct Settings {
    int64_t per_epoch;
    // What `Mixer` takes for an epoch and a batch. With the weights, they fix the run of draws.
    int64_t round;
    int64_t hand;
    Mixer::Spread spread;
    bool shuffle;
  };

  // The point at which a blend takes over. Earlier draws are those of a blend that takes over from
  // nothing.
  struct Origin {
    int64_t epoch;
    int64_t position;            // in that epoch
    int64_t drawn;               // by then, in the whole run
    std::vector<int64_t> turns;  // that each part has had by then
  };

  // One epoch's draws under one seed. It refers to the blend.
  class Draws {
   public:
    Draws(const Blend& blend, Key seed, int64_t epoch);

    // Fills `out` from position `first` on. `read` is that of `Mixer::draw`.
    template <class Read>
    void draw(int64_t first, std::span<int64_t> out, const Read& read) const;

    // The draws, and a part's turns, since the run began. `position` may be the epoch's end.
    int64_t drawn_before(int64_t position) const {
      return position + (position < takeover_ ? fresh_start_ : start_);
    }
    int64_t turns_before(int64_t position, int64_t part) const {
      return mixed_turns(drawn_before(position), part) + lead(position, part);
    }

    // A bound on the number of any turn in the epoch.
    int64_t most_turns() const { return most_turns_; }

   private:
    int64_t mixed_turns(int64_t drawn, int64_t part) const;
    int64_t lead(int64_t position, int64_t part) const {
      return position < takeover_ ? 0 : leads_[part];
    }

    const Blend* blend_;
    Key key_;
    int64_t takeover_ = INT64_MAX;  // the first position that follows from the origin
    int64_t fresh_start_;           // the draw at position 0, for positions before that
    int64_t start_ = 0;             // the draw at position 0, for the others
    int64_t most_turns_;
    std::vector<int64_t> leads_;  // by how many turns each part is ahead of the mixer's count
  };

  Blend(std::span<const double> weights, Settings settings, std::optional<Origin> origin);

  int64_t size() const { return settings_.per_epoch; }
  int64_t parts() const { return std::ssize(weights_); }
  bool draws_from(int64_t part) const { return size() > 0 && weights_[part] > 0; }

 private:
  std::vector<double> weights_;
  Settings settings_;
  std::optional<Origin> origin_;
  Mixer mixer_;
};

template <class Read>
void Blend::Draws::draw(int64_t first, std::span<int64_t> out, const Read& read) const {
  const int64_t round = blend_->settings_.round;
  while (!out.empty()) {
    const int64_t drawn = drawn_before(first);
    const int64_t count = std::min<int64_t>({std::ssize(out), round - drawn % round,
                                             first < takeover_ ? takeover_ - first : INT64_MAX});
    blend_->mixer_.draw(key_, drawn / round, drawn % round, out.first(count),
                        [&](int64_t part, int64_t turn, std::span<int64_t> values) {
                          // A hand may begin before the origin, with turns that are thrown away.
                          turn += lead(first, part);
                          const int64_t unreal = std::clamp<int64_t>(-turn, 0, std::ssize(values));
                          std::ranges::fill(values.first(unreal), 0);
                          read(part, turn + unreal, values.subspan(unreal));
                        });
    first += count;
    out = out.subspan(count);
  }
}

}  // namespace batchloom
