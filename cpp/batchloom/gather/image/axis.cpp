#include "batchloom/gather/image/axis.h"

namespace batchloom::image {

void Axis::pad(int64_t before, int64_t after, PadMode mode, int fill) {
  next_.clear();
  take_margin(before, true, mode, fill);
  take({0, size_});
  take_margin(after, false, mode, fill);
  runs_.swap(next_);
  size_ += before + after;
}

void Axis::crop(Range kept, int fill) {
  next_.clear();
  take_margin(std::min<int64_t>(kept.end, 0) - kept.begin, true, PadMode::constant, fill);
  take(kept);
  take_margin(kept.end - std::max(kept.begin, size_), false, PadMode::constant, fill);
  runs_.swap(next_);
  size_ = kept.size();
}

Range Axis::narrow_source() {
  Range read{INT64_MAX, 0};
  for (const Run& run : runs_) {
    if (run.fill != kNoFill) continue;
    read = {std::min({read.begin, run.first, run.last()}),
            std::max({read.end, run.first + 1, run.last() + 1})};
  }
  if (read.end == 0) return {0, 1};
  for (Run& run : runs_) run.first -= read.begin;
  return read;
}

void Axis::mirror(std::span<Run> runs) {
  std::ranges::reverse(runs);
  for (Run& run : runs) run = {run.length, run.last(), -run.step, run.fill};
}

void Axis::take(Range range) {
  for_each_run(range, [&](const Run& run, int64_t) { next_.push_back(run); });
}

void Axis::take_margin(int64_t length, bool at_start, PadMode mode, int fill) {
  if (length <= 0) return;
  if (mode == PadMode::constant) return next_.push_back({length, 0, 0, fill});
  if (mode == PadMode::edge) {
    const Run& edge = at_start ? runs_.front() : runs_.back();
    return next_.push_back({length, at_start ? edge.first : edge.last(), 0, edge.fill});
  }
  const int64_t skipped = mode == PadMode::reflect;
  const int64_t first = at_start ? skipped : size_ - skipped - length;
  const size_t earlier = next_.size();
  take({first, first + length});
  mirror(std::span(next_).subspan(earlier));
}

}  // namespace batchloom::image
