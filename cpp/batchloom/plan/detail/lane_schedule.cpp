#include "batchloom/plan/detail/lane_schedule.h"

namespace batchloom {

void LaneSchedule::append(int64_t lane, int64_t row, Range frames) {
  std::vector<Walk>& walks = lanes_[lane];
  const int64_t first = walks.empty() ? 0 : walks.back().steps.end;
  walks.push_back({row, frames, {first, first + divide_up(frames.size(), window_)}});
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
  for (size_t lane = 0; lane < wanted.size(); ++lane) {
    const std::vector<Walk>& walks = wanted[lane];
    if (walks.empty()) continue;
    const Walk* walk = walks.data();  // the last that has begun, found without branches
    for (size_t span = walks.size(); span > 1; span -= span / 2) {
      walk += walk[span / 2].steps.begin <= step ? span / 2 : 0;
    }
    int64_t walked = step - walk->steps.begin;
    selection.rows[lane] = walk->row;
    selection.filler[lane] = walked >= walk->steps.size();
    if (selection.filler[lane]) {
      if (afterwards_ == Afterwards::idle) continue;
      walked %= walk->steps.size();
    }
    const int64_t first = walk->frames.begin + walked * window_;
    selection.windows[lane] = {first, first + std::min(window_, walk->frames.end - first)};
    selection.resets[lane] = walked == 0;
  }
}

}  // namespace batchloom
