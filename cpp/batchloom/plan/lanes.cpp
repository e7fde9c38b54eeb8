#include "batchloom/plan/lanes.h"

#include <queue>

namespace batchloom {
namespace {

enum Purpose { kEqualSizes, kTurns };

}  // namespace

Positions first_free_lanes(const Positions& order, std::span<const int64_t> lengths, int64_t lanes,
                           int64_t window, int64_t& steps) {
  using FreeAt = std::pair<int64_t, int64_t>;  // a step, and the lane
  std::priority_queue<FreeAt, std::vector<FreeAt>, std::greater<>> queue;
  for (int64_t lane = 0; lane < std::min<int64_t>(lanes, std::ssize(order)); ++lane)
    queue.emplace(0, lane);
  Positions chosen(order.size());
  steps = 0;
  for (int64_t turn = 0; turn < std::ssize(order); ++turn) {
    note_turn("balancing the lanes", turn, std::ssize(order));
    const auto [step, lane] = queue.top();
    const int64_t end = step + divide_up(lengths[order[turn]], window);
    queue.pop();
    queue.emplace(end, lane);
    chosen[turn] = position(lane);
    steps = std::max(steps, end);
  }
  return chosen;
}

Lanes::Lanes(std::span<const int64_t> lengths, Settings settings)
    : lengths_(lengths),
      settings_(settings),
      pad_specs_(settings.ragged_columns, {.width = settings.window}) {
  for (int64_t row = 0; row < listable(std::ssize(lengths)); ++row) {
    allow_interrupt(row);
    total_windows_ += windows_in(row);
    most_windows_ = std::max(most_windows_, windows_in(row));
  }
  steps_ = divide_up(total_windows_, settings.lanes);
  // Longest first, each to the shortest lane (Graham, 1969), so the short ones level the lanes out.
  if (!settings.stream) {
    lanes_ = first_free_lanes(longest_first(), lengths_, settings_.lanes, settings_.window, steps_);
  }
}

Positions Lanes::rows_with_frames() const {
  Positions rows;
  rows.reserve(lengths_.size());
  for (uint32_t row = 0; row < lengths_.size(); ++row) {
    if (lengths_[row] > 0) rows.push_back(row);
  }
  return rows;
}

// Sorted again for each epoch, which costs little beside the rest and saves 4 bytes a row.
Positions Lanes::longest_first() const {
  Positions rows = rows_with_frames();
  sort_by(rows, most_windows_, [&](uint32_t row) { return most_windows_ - windows_in(row); });
  return rows;
}

LaneSchedule Lanes::whole_sequences(Key key) const {
  Positions rows = longest_first();
  const int64_t count = std::ssize(rows);
  Positions turns(lengths_.size(), UINT32_MAX);  // positions in `rows`, in source order
  for (uint32_t turn = 0; turn < count; ++turn) turns[rows[turn]] = turn;
  if (count < std::ssize(turns)) std::erase(turns, UINT32_MAX);
  if (settings_.shuffle) {
    for (auto run = rows.begin(); run != rows.end();) {
      const int64_t windows = windows_in(*run);
      const auto end = std::partition_point(
          run, rows.end(), [&](uint32_t row) { return windows_in(row) == windows; });
      shuffle_run(rows, {run - rows.begin(), end - rows.begin()}, key.child(kEqualSizes));
      run = end;
    }
    shuffle_run(turns, {0, count}, key.child(kTurns));
  }

  // Lanes are numbered in the order in which they get their first sequence.
  LaneSchedule lane_schedule(lengths_, settings_.window, {settings_.lanes, steps_, count});
  const std::vector<int64_t> places = first_places(lanes_, settings_.lanes);
  std::vector<int64_t> renumbered(settings_.lanes, -1);
  for (int64_t used = 0, done = 0; done < count; ++done) {
    note_turn("filling the lanes", done, count);
    const uint32_t turn = turns[done];
    int64_t& lane = renumbered[lanes_[turn]];
    if (lane < 0) lane_schedule.open(lane = used++, places[lanes_[turn]]);
    lane_schedule.append(lane, rows[turn], windows_in(rows[turn]));
  }
  return lane_schedule;
}

// The sequences lie end to end, and each lane takes an equal stretch of their windows.
LaneSchedule Lanes::one_stream(Key key) const {
  Positions rows = rows_with_frames();
  if (settings_.shuffle) shuffle_run(rows, {0, std::ssize(rows)}, key.child(kTurns));
  const int64_t most_walks = std::ssize(rows) + std::min(settings_.lanes, total_windows_);
  LaneSchedule lane_schedule(lengths_, settings_.window, {settings_.lanes, steps_, most_walks});
  auto row = rows.begin();
  for (int64_t lane = 0, walks = 0, walked = 0; lane < settings_.lanes; ++lane) {
    lane_schedule.open(lane, walks, walked * settings_.window);
    for (int64_t wanted = even_share(total_windows_, settings_.lanes, lane).size(); wanted > 0;) {
      note_turn("filling the lanes", walks++, most_walks);
      const int64_t left = windows_in(*row) - walked;
      lane_schedule.append(lane, *row, std::min(left, wanted));
      walked = left <= wanted ? 0 : walked + wanted;
      row += left <= wanted;
      wanted -= left;
    }
  }
  return lane_schedule;
}

Schedule Lanes::schedule(Key seed, int64_t epoch) const {
  const Key key = seed.child(epoch);
  return [this, lane_schedule = settings_.stream ? one_stream(key) : whole_sequences(key)](
             int64_t step, Selection& selection) {
    lane_schedule.select(step, selection);
    selection.pad_specs = pad_specs_;
  };
}

}  // namespace batchloom
