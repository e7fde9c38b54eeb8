#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "batchloom/compat/torchvision/steps.h"

namespace batchloom::torchvision {

// Where each row, or each column, of an image comes from after any pads, crops and flips: a
// position in the source, or `~n` for fill n. Later fills have higher numbers, so that where a
// filled row meets a filled column the lesser entry is the pixel.
class Axis {
 public:
  void reset(int64_t length) {
    from_.resize(length);
    std::iota(from_.begin(), from_.end(), 0);
  }

  void pad(int64_t before, int64_t after, PadMode mode, int64_t fill) {
    const int64_t last = before + size() - 1;
    from_.insert(from_.begin(), before, static_cast<int>(~fill));
    from_.insert(from_.end(), after, static_cast<int>(~fill));
    if (mode == PadMode::constant) return;
    const auto inside = [mode](int64_t outside) {
      return mode == PadMode::edge ? 0 : outside - (mode == PadMode::symmetric);
    };
    for (int64_t i = 1; i <= before; ++i) from_[before - i] = from_.at(before + inside(i));
    for (int64_t i = 1; i <= after; ++i) from_[last + i] = from_.at(last - inside(i));
  }

  void crop(int64_t first, int64_t length) {
    from_.resize(first + length);
    from_.erase(from_.begin(), from_.begin() + first);
  }

  void flip() { std::ranges::reverse(from_); }

  // The part of the source that is read, of at least one position. From then on, positions count
  // from its beginning.
  Range narrow_source() {
    int first = std::max(std::ranges::max(from_), 0);
    const int last = first;
    for (const int each : from_) first = each < 0 ? first : std::min(first, each);
    for (int& each : from_) each -= each < 0 ? 0 : first;
    return {first, last + 1};
  }

  // Whether it is the source as it stands.
  bool is_identity() const {
    int expected = 0;
    return std::ranges::all_of(from_, [&](int each) { return each == expected++; });
  }

  int64_t size() const { return std::ssize(from_); }
  int64_t operator[](int64_t position) const { return from_[position]; }

 private:
  std::vector<int> from_;
};

}  // namespace batchloom::torchvision
