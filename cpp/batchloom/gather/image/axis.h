#pragma once

#include "batchloom/gather/image/operations.h"

namespace batchloom::image {

// Where the rows, or the columns, of an image come from after any pads, crops and flips.
class Axis {
 public:
  static constexpr int kNoFill = -1;

  // Neighbours that come from `first`, `first + step` and so on in the source, or have one fill.
  struct Run {
    int64_t length = 0;
    int64_t first = 0;
    int step = 0;  // 1, 0 or -1
    int fill = kNoFill;

    int64_t last() const { return first + step * (length - 1); }
    Run part(Range range) const { return {range.size(), first + step * range.begin, step, fill}; }
  };

  void reset(int64_t length) {
    runs_.clear();
    runs_.push_back({length, 0, 1});
    size_ = length;
  }

  void pad(int64_t before, int64_t after, PadMode mode, int fill);
  // What lies outside gets the fill.
  void crop(Range kept, int fill = kNoFill);
  void flip() { mirror(runs_); }

  // Returns the part of the source that is read, of at least one position. From then on, positions
  // count from its beginning.
  Range narrow_source();

  // Whether it is a stretch of the source, as that stands.
  bool is_straight() const { return runs_.size() == 1 && runs_[0].step == 1; }

  int64_t size() const { return size_; }

  // Calls `visit` with each run's part in `range`, and with its distance from the range's start.
  template <class Visit>
  void for_each_run(Range range, const Visit& visit) const {
    int64_t start = 0;
    for (const Run& run : runs_) {
      const Range own{std::max<int64_t>(range.begin - start, 0),
                      std::min(range.end - start, run.length)};
      if (own.begin < own.end) visit(run.part(own), start + own.begin - range.begin);
      start += run.length;
    }
  }

 private:
  static void mirror(std::span<Run> runs);
  void take(Range range);
  void take_margin(int64_t length, bool at_start, PadMode mode, int fill);

  std::vector<Run> runs_;
  std::vector<Run> next_;  // takes their place at the end of a pad or a crop
  int64_t size_ = 0;
};

}  // namespace batchloom::image
