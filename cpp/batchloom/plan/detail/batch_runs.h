// An epoch as runs of positions, each shared evenly among some consecutive batches.
#pragma once

#include <algorithm>
#include <queue>
#include <vector>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

class BatchRuns {
 public:
  struct Batch {
    int64_t run;
    Range positions;
  };

  // `row_cost` is what one row of the run costs.
  void add(Range positions, int64_t batches, int64_t row_cost) {
    runs_.push_back({positions, {size(), size() + batches}, row_cost});
  }

  int64_t size() const { return runs_.empty() ? 0 : runs_.back().batches.end; }

  Batch operator[](int64_t batch) const {
    const auto run = std::ranges::partition_point(
        runs_, [=](const Run& each) { return each.batches.end <= batch; });
    const auto [begin, end] =
        even_share(run->positions.size(), run->batches.size(), batch - run->batches.begin);
    return {run - runs_.begin(), {run->positions.begin + begin, run->positions.begin + end}};
  }

  // These runs in `extra` more batches, or in as many as there are positions. Each goes where it
  // leaves the dearest batches, so that costs stay level.
  BatchRuns recut(int64_t extra) const {
    std::vector<int64_t> batches;
    std::priority_queue<std::pair<int128_t, int64_t>> offers;
    const auto offer = [&](int64_t i) {
      const int64_t rows = runs_[i].positions.size() / (batches[i] + 1);
      if (rows > 0) offers.emplace(int128_t{rows} * runs_[i].row_cost, i);
    };
    for (const Run& run : runs_) {
      batches.push_back(run.batches.size());
      offer(std::ssize(batches) - 1);
    }
    for (; extra > 0 && !offers.empty(); --extra) {
      const int64_t i = offers.top().second;
      offers.pop();
      ++batches[i];
      offer(i);
    }
    BatchRuns more;
    for (size_t i = 0; i < runs_.size(); ++i) {
      more.add(runs_[i].positions, batches[i], runs_[i].row_cost);
    }
    return more;
  }

 private:
  struct Run {
    Range positions;
    Range batches;
    int64_t row_cost;
  };

  std::vector<Run> runs_;
};

}  // namespace batchloom
