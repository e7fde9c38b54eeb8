#pragma once

#include <functional>

#include "batchloom/core/selection.h"

namespace batchloom {

// Writes a batch of one epoch into a cleared selection. It is a pure function, called from any
// thread and in any order, and it may refer to the plan that made it.
using Schedule = std::function<void(int64_t step, Selection&)>;

// A shard, and the batches or the steps that may read it.
struct ShardUse {
  int64_t shard;
  Range during;
};

// Machines that each run so many consecutive ranks.
struct Hosts {
  int64_t count = 1;
  int64_t ranks = 1;
};

// The batches of one epoch.
struct BatchList {
  Schedule schedule;
  int64_t size;
  std::function<std::vector<ShardUse>(Range batches)> uses = nullptr;  // if it goes by shards
};

// How a plan's batches go to several ranks.
struct ShardingRules {
  int64_t lanes = 0;          // if any, each rank takes its lanes of every batch, not whole batches
  bool drop_last = false;     // batches that do not fill a last step are dropped, rather than split
  bool uneven = false;        // batches vary in their number of lines, not only the last
  bool many_classes = false;  // there may be several shape classes
  int64_t lines_together = 1;  // a batch is split only at multiples of so many lines
  // Set by a plan of one shape class whose batches cost alike, and are dear to visit out of order.
  // It gives a batch's lines, so that nobody has to.
  std::function<int64_t(int64_t step)> lines_in = nullptr;
  // If set, batches of like cost share a step.
  std::function<int64_t(const Selection&)> cost = nullptr;
  bool shuffle_steps = false;
  bool keep_order = false;  // of the batches of each shape class, however the steps are arranged
  // Set by a plan that promises two batch sizes at most in each shape class, which splitting would
  // break. It shares an epoch's rows among up to `extra` more batches instead.
  std::function<BatchList(Key seed, int64_t epoch, int64_t extra)> recut = nullptr;
  // Set by a plan whose neighbouring batches read the same shards. It lays an epoch out for these
  // hosts, each of which takes its `even_share` of the batches.
  std::function<BatchList(Key seed, int64_t epoch, Hosts)> by_host = nullptr;
};

// Bounds on some of a plan's batches, which hold in every epoch.
struct ShapeClass {
  int64_t lines;
  int64_t entries;
  int64_t batches;  // in one epoch
  // Before `pad_multiple`: one for each ragged column, or one for all, or none for the longest row.
  std::vector<int64_t> widths;

  int64_t width(int64_t column) const {
    return widths.empty() ? PadSpec::kLongest : widths[widths.size() == 1 ? 0 : column];
  }
};

constexpr int64_t batch_count(int64_t rows, int64_t batch_size, bool drop_last) {
  return drop_last ? rows / batch_size : divide_up(rows, batch_size);
}

// Says which rows make each batch. Reads counts and lengths, never payloads.
class Plan {
 public:
  virtual ~Plan() = default;

  // The number of batches, which is the same in every epoch.
  virtual int64_t steps() const = 0;
  virtual Schedule schedule(Key seed, int64_t epoch) const = 0;
  // Does now, where it can be interrupted, any long work that this step would otherwise do.
  virtual void prepare(Key /*seed*/, int64_t /*epoch*/, int64_t /*step*/) const {}
  virtual ShardingRules sharding() const { return {}; }

  // `Selection::shape_class` is a position in this list.
  virtual std::vector<ShapeClass> shape_classes() const = 0;
};

}  // namespace batchloom
