#include "batchloom/plan/budget.h"

#include <numeric>

#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

using Size = Bins::Size;

Indices cut_in_order(std::span<const Size> sizes, const Size& limits) {
  Indices starts;
  Size room{};
  for (int64_t graph = 0; graph < std::ssize(sizes); ++graph) {
    if (!std::ranges::equal(room, sizes[graph], std::greater_equal{})) {
      starts.push_back(graph);
      room = limits;
    }
    for (size_t i = 0; i < room.size(); ++i) room[i] -= sizes[graph][i];
  }
  starts.push_back(std::ssize(sizes));
  return starts;
}

// In a random order, because largest first would sort the graphs into batches by size.
Bins pack(std::vector<Size> sizes, Size limits) {
  std::array<double, 2> batches_needed{};
  for (const Size& size : sizes) {
    for (const size_t i : {0, 1}) {
      batches_needed[i] += static_cast<double>(size[i]) / static_cast<double>(limits[i]);
    }
  }
  if (batches_needed[1] > batches_needed[0]) {  // edges are what to fill tightly
    for (Size& size : sizes) std::swap(size[0], size[1]);
    std::swap(limits[0], limits[1]);
  }
  Indices order(sizes.size());
  Permutation(std::ssize(sizes), Key(0)).read(0, order);
  return {sizes, limits, order};
}

}  // namespace

Budget::Budget(std::span<const int64_t> nodes, std::span<const int64_t> edges, Size limits,
               bool shuffle) {
  // A size that has no limit counts as 0, so that more graphs are equal and can trade places.
  std::vector<Size> sizes;
  for (size_t graph = 0; graph < nodes.size(); ++graph) {
    sizes.push_back(
        {limits[0] == INT64_MAX ? 0 : nodes[graph], limits[1] == INT64_MAX ? 0 : edges[graph], 1});
  }
  if (shuffle) {
    bins_ = pack(std::move(sizes), limits);
  } else {
    starts_ = cut_in_order(sizes, limits);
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
