#include "batchloom/order/weighted_draws.h"

#include <algorithm>

#include "batchloom/core/interrupt.h"

namespace batchloom {

WeightedDraws::WeightedDraws(std::span<const double> weights, int64_t draws) : draws_(draws) {
  if (draws == 0) return;
  const int64_t count = std::ssize(weights);
  const int64_t heaviest = std::ranges::max_element(weights) - weights.begin();
  double total = 0;  // in units of the heaviest, so that it cannot overflow
  for (const double weight : weights) total += weight / weights[heaviest];

  // Rounding can leave a cell without a donor. Its remainder then goes to the heaviest row, so a
  // row of weight zero is never drawn.
  const double scale = static_cast<double>(count) / total;
  cells_.reserve(count);
  for (int64_t row = 0; row < count; ++row) {
    allow_interrupt(row);
    cells_.push_back({weights[row] / weights[heaviest] * scale, heaviest});
  }

  // Two cursors stand in for Vose's two work lists.
  const auto next_donor = [&](int64_t row) {
    while (row < count && cells_[row].own_share < 1) ++row;
    return row;
  };
  int64_t donor = next_donor(0);
  for (int64_t row = 0; row < count; ++row) {
    allow_interrupt(row);
    // A donor that runs short is topped up at once if `row` has already passed it.
    for (int64_t needy = row; donor < count && needy <= row && cells_[needy].own_share < 1;) {
      cells_[needy].alias = donor;
      cells_[donor].own_share -= 1 - cells_[needy].own_share;
      needy = donor;
      donor = next_donor(donor);
    }
  }
}

RowReader WeightedDraws::reader(Key seed, int64_t epoch) const {
  const Key cell_key = seed.child(epoch).child(0);
  const Key coin_key = seed.child(epoch).child(1);
  return [this, cell_key, coin_key](int64_t first, std::span<int64_t> rows) {
    for (size_t i = 0; i < rows.size(); ++i) {
      rows[i] = static_cast<int64_t>(cell_key.below(cells_.size(), first + i));
      __builtin_prefetch(&cells_[rows[i]]);
    }
    for (size_t i = 0; i < rows.size(); ++i) {
      const Cell cell = cells_[rows[i]];
      rows[i] = coin_key.unit(first + i) < cell.own_share ? rows[i] : cell.alias;
    }
  };
}

}  // namespace batchloom
