#include "batchloom/plan/budget.h"

#include <numeric>

#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

using Size = Budget::Size;

// A size that has no limit counts as 0, so that more graphs are equal and can trade places.
struct GraphSizes {
  std::array<std::span<const int64_t>, 2> counts;
  Size limits;

  int64_t graphs() const { return std::ssize(counts[0]); }
  Size operator()(int64_t graph) const {
    return {limits[0] == INT64_MAX ? 0 : counts[0][graph],
            limits[1] == INT64_MAX ? 0 : counts[1][graph], 1};
  }
};

Indices cut_in_order(const GraphSizes& sizes) {
  Indices starts;
  Size room{};
  for (int64_t graph = 0; graph < sizes.graphs(); ++graph) {
    allow_interrupt(graph);
    const Size size = sizes(graph);
    if (!std::ranges::equal(room, size, std::greater_equal{})) {
      starts.push_back(graph);
      room = sizes.limits;
    }
    for (size_t i = 0; i < room.size(); ++i) room[i] -= size[i];
  }
  starts.push_back(sizes.graphs());
  return starts;
}

// In a random order, because largest first would sort the graphs into batches by size.
GraphBins pack(GraphSizes sizes) {
  std::array<double, 2> batches_needed{};
  for (int64_t graph = 0; graph < sizes.graphs(); ++graph) {
    for (const size_t i : {0, 1}) {
      batches_needed[i] +=
          static_cast<double>(sizes(graph)[i]) / static_cast<double>(sizes.limits[i]);
    }
  }
  if (batches_needed[1] > batches_needed[0]) {  // edges are what to fill tightly
    std::swap(sizes.counts[0], sizes.counts[1]);
    std::swap(sizes.limits[0], sizes.limits[1]);
  }
  return {sizes.graphs(), sizes, sizes.limits, GraphBins::Turns::shuffled};
}

}  // namespace

Budget::Budget(std::span<const int64_t> nodes, std::span<const int64_t> edges, Size limits,
               bool shuffle) {
  const GraphSizes sizes{{nodes, edges}, limits};
  if (shuffle) {
    bins_ = pack(sizes);
  } else {
    starts_ = cut_in_order(sizes);
  }
}

std::vector<ShapeClass> Budget::shape_classes() const {
  int64_t most = 0;
  for (int64_t step = 0; step < steps(); ++step) {
    most = std::max(most, bins_ ? bins_->slots(step).size() : starts_[step + 1] - starts_[step]);
  }
  return {{most, most, steps(), {}}};
}

Schedule Budget::schedule(Key seed, int64_t epoch) const {
  if (!bins_) {
    return [this](int64_t step, Selection& selection) {
      selection.rows.resize(starts_[step + 1] - starts_[step]);
      std::iota(selection.rows.begin(), selection.rows.end(), starts_[step]);
    };
  }
  const Key key = seed.child(epoch);
  return [this, contents = bins_->fill(key.child(0)), order = Permutation(steps(), key.child(1))](
             int64_t step, Selection& selection) {
    const Range slots = bins_->slots(order[step]);
    selection.rows.assign(contents.begin() + slots.begin, contents.begin() + slots.end);
  };
}

}  // namespace batchloom
