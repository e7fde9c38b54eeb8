#pragma once

#include "batchloom/core/selection.h"
#include "batchloom/plan/detail/positions.h"

namespace batchloom {

// What each lane walks through in one epoch of truncated BPTT, a window a step. It takes 8 bytes
// for each walk: a row, or the stretch of one that a lane has.
class LaneSchedule {
 public:
  // What a lane does once it has walked all that it was given.
  enum class Afterwards { idle, replay };

  struct Bounds {
    int64_t lanes;
    int64_t steps;
    int64_t walks;  // of all lanes together
  };

  // The lengths are borrowed.
  LaneSchedule(std::span<const int64_t> lengths, int64_t window, Bounds bounds,
               Afterwards afterwards = Afterwards::idle);

  // Gives a lane the places from `place` on for its walks, and the frame at which its first starts.
  void open(int64_t lane, int64_t place, int64_t first_frame = 0) {
    lanes_[lane] = {{place, place}, 0, first_frame};
  }

  // Adds a walk of at least one step. Only a lane's last may stop before its row's end.
  void append(int64_t lane, int64_t row, int64_t steps) {
    Lane& own = lanes_[lane];
    walks_[own.places.end++] = static_cast<uint64_t>(own.steps) << row_bits_ | row;
    own.steps += steps;
  }

  int64_t lanes() const { return std::ssize(lanes_); }

  // Writes only `selection.lanes`, so a rank's step costs the same in any world.
  void select(int64_t step, Selection& selection) const;

 private:
  struct Lane {
    Range places;
    int64_t steps = 0;
    int64_t first_frame = 0;
  };

  std::span<const int64_t> lengths_;
  int64_t window_;
  Afterwards afterwards_;
  int row_bits_;
  std::vector<Lane> lanes_;
  LargeVector<uint64_t> walks_;  // each one's first step, and below that its row
};

// Where each lane's walks begin, if these are the lanes of all walks.
std::vector<int64_t> first_places(const Positions& lane_of_each_walk, int64_t lanes);

}  // namespace batchloom
