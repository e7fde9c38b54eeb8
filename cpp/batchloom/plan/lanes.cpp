#include "batchloom/plan/lanes.h"

#include <queue>

#include "batchloom/core/argsort.h"

namespace batchloom {
namespace {

enum Purpose { kEqualSizes, kTurns };

}  // namespace

Indices first_free_lanes(std::span<const int64_t> order, std::span<const int64_t> lengths,
                         int64_t lanes, int64_t window, int64_t& steps) {
  using FreeAt = std::pair<int64_t, int64_t>;  // a step, and the lane
  std::priority_queue<FreeAt, std::vector<FreeAt>, std::greater<>> queue;
  for (int64_t lane = 0; lane < std::min<int64_t>(lanes, std::ssize(order)); ++lane)
    queue.emplace(0, lane);
  Indices chosen;
  steps = 0;
  for (const int64_t row : order) {
    allow_interrupt(std::ssize(chosen));
    const auto [step, lane] = queue.top();
    const int64_t end = step + divide_up(lengths[row], window);
    queue.pop();
    queue.emplace(end, lane);
    chosen.push_back(lane);
    steps = std::max(steps, end);
  }
  return chosen;
}

Lanes::Lanes(std::span<const int64_t> lengths, Settings settings)
    : lengths_(lengths),
      settings_(settings),
      pad_specs_(settings.ragged_columns, {.width = settings.window}) {
  for (int64_t row = 0; row < std::ssize(lengths); ++row) {
    if (lengths[row] > 0) rows_.push_back(row);
    total_windows_ += windows_in(row);
  }
  steps_ = divide_up(total_windows_, settings.lanes);
  if (!settings.stream && !rows_.empty()) balance();
}

// Longest first, each to the shortest lane (Graham, 1969), so the short ones level the lanes out.
void Lanes::balance() {
  const int64_t most = divide_up(std::ranges::max(lengths_), settings_.window);
  Indices shortfalls;
  for (const int64_t row : rows_) shortfalls.push_back(most - windows_in(row));
  Indices longest_first = argsort(std::move(shortfalls));
  for (int64_t& row : longest_first) row = rows_[row];
  rows_ = std::move(longest_first);
  lanes_ = first_free_lanes(rows_, lengths_, settings_.lanes, settings_.window, steps_);
}

LaneSchedule Lanes::whole_sequences(Key key) const {
  Indices rows = rows_;
  Indices turns = argsort(rows);  // in source order
  std::vector<int64_t> renumbered(settings_.lanes, -1);
  if (settings_.shuffle) {
    shuffle_equal_sizes(rows, [&](int64_t row) { return windows_in(row); }, key.child(kEqualSizes));
    shuffle(std::span(turns), key.child(kTurns));
  }
  // Lanes are numbered in the order in which they get their first sequence.
  LaneSchedule lane_schedule(settings_.lanes, settings_.window);
  for (int64_t used = 0, done = 0; const int64_t turn : turns) {
    allow_interrupt(done++);
    int64_t& lane = renumbered[lanes_[turn]];
    if (lane < 0) lane = used++;
    lane_schedule.append(lane, rows[turn], {0, lengths_[rows[turn]]});
  }
  return lane_schedule;
}

// The sequences lie end to end, and each lane takes an equal stretch of their windows.
LaneSchedule Lanes::one_stream(Key key) const {
  Indices rows = rows_;
  if (settings_.shuffle) shuffle(std::span(rows), key.child(kTurns));
  LaneSchedule lane_schedule(settings_.lanes, settings_.window);
  auto row = rows.begin();
  for (int64_t lane = 0, frame = 0; lane < settings_.lanes; ++lane) {
    for (int64_t wanted = even_share(total_windows_, settings_.lanes, lane).size(); wanted > 0;) {
      allow_interrupt(row - rows.begin());
      const int64_t left = divide_up(lengths_[*row] - frame, settings_.window);
      const bool finishes = left <= wanted;
      const int64_t end = finishes ? lengths_[*row] : frame + wanted * settings_.window;
      lane_schedule.append(lane, *row, {frame, end});
      wanted -= left;
      frame = finishes ? 0 : end;
      row += finishes;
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
