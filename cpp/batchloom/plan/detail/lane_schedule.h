#pragma once

#include "batchloom/core/selection.h"

namespace batchloom {

// What each lane walks through in one epoch of truncated BPTT, a window a step.
class LaneSchedule {
 public:
  // What a lane does once it has walked all that it was given.
  enum class Afterwards { idle, replay };

  LaneSchedule(int64_t lanes, int64_t window, Afterwards afterwards = Afterwards::idle)
      : lanes_(lanes), window_(window), afterwards_(afterwards) {}

  // Adds frames of a row, at least one, to the end of a lane.
  void append(int64_t lane, int64_t row, Range frames);

  int64_t lanes() const { return std::ssize(lanes_); }

  // Writes only `selection.lanes`, so a rank's step costs the same in any world.
  void select(int64_t step, Selection& selection) const;

 private:
  struct Walk {
    int64_t row;
    Range frames;
    Range steps;
  };

  std::vector<std::vector<Walk>> lanes_;
  int64_t window_;
  Afterwards afterwards_;
};

}  // namespace batchloom
