#include "batchloom/plan/detail/lane_schedule.h"

namespace batchloom {

LaneSchedule::LaneSchedule(std::span<const int64_t> lengths, int64_t window, Bounds bounds,
                           Afterwards afterwards)
    : lengths_(lengths),
      window_(window),
      afterwards_(afterwards),
      row_bits_(static_cast<int>(std::bit_width(lengths.size()))),
      lanes_(bounds.lanes),
      walks_(bounds.walks) {
  if (static_cast<uint64_t>(bounds.steps) > UINT64_MAX >> row_bits_) {
    throw std::invalid_argument(
        "the rows times the steps of an epoch must be below 2^63; use more lanes, or a longer "
        "window");
  }
}

void LaneSchedule::select(int64_t step, Selection& selection) const {
  const std::span wanted(
      lanes_.begin() + selection.lanes.begin,
      lanes_.begin() + std::min<int64_t>(selection.lanes.end, std::ssize(lanes_)));
  selection.first_entry = selection.lanes.begin;
  selection.rows.assign(wanted.size(), 0);
  selection.windows.assign(wanted.size(), {});
  selection.resets.assign(wanted.size(), false);
  selection.filler.assign(wanted.size(), true);
  const int row_bits = row_bits_;
  const uint64_t row_mask = (uint64_t{1} << row_bits) - 1;
  const uint64_t latest = static_cast<uint64_t>(step) << row_bits | row_mask;
  for (size_t number = 0; number < wanted.size(); ++number) {
    const Lane lane = wanted[number];
    if (lane.steps == 0) continue;
    const uint64_t* const first_walk = walks_.data() + lane.places.begin;
    const uint64_t* walk = first_walk;  // the last that has begun, found without branches
    for (size_t span = lane.places.size(); span > 1; span -= span / 2) {
      walk += walk[span / 2] <= latest ? span / 2 : 0;
    }
    const auto row = static_cast<int64_t>(*walk & row_mask);
    const auto first_step = static_cast<int64_t>(*walk >> row_bits);
    int64_t walked = step - first_step;
    selection.rows[number] = row;
    if (step < lane.steps) {
      selection.filler[number] = false;
    } else if (afterwards_ == Afterwards::idle) {
      continue;
    } else {
      walked %= lane.steps - first_step;
    }
    const int64_t first = (walk == first_walk ? lane.first_frame : 0) + walked * window_;
    selection.windows[number] = {first, std::min(first + window_, lengths_[row])};
    selection.resets[number] = walked == 0;
  }
}

std::vector<int64_t> first_places(const Positions& lane_of_each_walk, int64_t lanes) {
  std::vector<int64_t> places(lanes);
  for (const uint32_t lane : lane_of_each_walk) ++places[lane];
  std::exclusive_scan(places.begin(), places.end(), places.begin(), int64_t{0});
  return places;
}

}  // namespace batchloom
