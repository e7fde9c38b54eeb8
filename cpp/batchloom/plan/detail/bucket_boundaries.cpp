// The plain dynamic programme takes buckets * lengths^2 steps. But this cost obeys the quadrangle
// inequality, so the bucket count can be traded for a price on each bucket, and the right price
// found by a search (Aggarwal, Schieber and Tokuyama, "Finding a Minimum-Weight k-Link Path in
// Graphs with the Concave Monge Property", 1994). Each trial takes linear time and memory.
#include "batchloom/plan/detail/bucket_boundaries.h"

#include <algorithm>

#include "batchloom/core/interrupt.h"

namespace batchloom {
namespace {

// Positions in the histogram between which buckets lie, from 0 to its size.
using Cuts = std::vector<int64_t>;

constexpr int kSecantTrials = 24;

class PricedFit {
 public:
  explicit PricedFit(std::span<const LengthCount> histogram)
      : histogram_(histogram),
        before_(histogram.size() + 1),
        previous_(before_.size()),
        hull_(before_.size()),
        best_(before_.size()) {
    for (size_t i = 0; i < histogram.size(); ++i) before_[i + 1] = before_[i] + histogram[i].count;
  }

  int128_t padded_frames(const Cuts& cuts) const {
    int128_t frames = 0;
    for (size_t i = 1; i < cuts.size(); ++i) {
      frames +=
          int128_t{histogram_[cuts[i] - 1].length} * (before_[cuts[i]] - before_[cuts[i - 1]]);
    }
    return frames;
  }

  // The cuts with the least padded frames plus `price` and a half for each bucket. The half rules
  // out a tie between two bucket counts; all costs are doubled to keep it an integer.
  Cuts solve(int128_t price) {
    int64_t front = 0;  // hull_[front..back] are the cuts that may yet be the best last one
    int64_t back = 0;
    hull_[0] = 0;
    for (int64_t end = 1; end <= std::ssize(histogram_); ++end) {
      allow_interrupt(turns_++);
      while (front < back && cost(hull_[front + 1], end) < cost(hull_[front], end)) ++front;
      previous_[end] = hull_[front];
      best_[end] = cost(hull_[front], end) + 2 * price + 1;
      while (front < back && never_best(hull_[back - 1], hull_[back], end)) --back;
      hull_[++back] = end;
    }
    Cuts cuts{std::ssize(histogram_)};
    while (cuts.back() > 0) cuts.push_back(previous_[cuts.back()]);
    std::ranges::reverse(cuts);
    return cuts;
  }

 private:
  int128_t cost(int64_t cut, int64_t end) const {
    return best_[cut] + 2 * int128_t{histogram_[end - 1].length} * (before_[end] - before_[cut]);
  }

  bool never_best(int64_t left, int64_t middle, int64_t right) const {
    return (best_[middle] - best_[left]) * (before_[right] - before_[middle]) >=
           (best_[right] - best_[middle]) * (before_[middle] - before_[left]);
  }

  std::span<const LengthCount> histogram_;
  std::vector<int64_t> before_;  // sequences before each position
  std::vector<int64_t> previous_;
  std::vector<int64_t> hull_;
  std::vector<int128_t> best_;
  int64_t turns_ = 0;
};

// From two solutions that are both best at one price, one with the count between theirs: follow
// the finer until one of its buckets lies inside one of the coarser's, and cross over there.
Cuts splice(const Cuts& coarse, Cuts fine, int64_t buckets) {
  const int64_t lead = buckets + 1 - std::ssize(coarse);
  int64_t crossing = 1;
  while (fine[crossing + lead] > coarse[crossing]) ++crossing;
  fine.resize(crossing + lead);
  fine.insert(fine.end(), coarse.begin() + crossing, coarse.end());
  return fine;
}

}  // namespace

std::vector<int64_t> fit_boundaries(std::span<const LengthCount> histogram, int64_t buckets) {
  std::vector<int64_t> boundaries;
  if (std::ssize(histogram) <= buckets) {
    for (const LengthCount& entry : histogram) boundaries.push_back(entry.length);
    return boundaries;
  }
  PricedFit fit(histogram);
  Cuts coarse{0, std::ssize(histogram)};
  int128_t price = fit.padded_frames(coarse);
  int128_t too_cheap = -1;
  Cuts fine = fit.solve(too_cheap);
  // The price at which the two solutions tie is a good guess. Bisection bounds the worst case.
  for (int trials = 0; price - too_cheap > 1; ++trials) {
    const int128_t saved = fit.padded_frames(coarse) - fit.padded_frames(fine);
    const int128_t tie = saved / (std::ssize(fine) - std::ssize(coarse));
    const int128_t trial = trials < kSecantTrials ? std::clamp(tie, too_cheap + 1, price - 1)
                                                  : too_cheap + (price - too_cheap) / 2;
    Cuts found = fit.solve(trial);
    const bool too_many = std::ssize(found) - 1 > buckets;
    (too_many ? too_cheap : price) = trial;
    (too_many ? fine : coarse) = std::move(found);
  }
  const Cuts cuts = splice(coarse, std::move(fine), buckets);
  for (size_t i = 1; i < cuts.size(); ++i) boundaries.push_back(histogram[cuts[i] - 1].length);
  return boundaries;
}

}  // namespace batchloom
