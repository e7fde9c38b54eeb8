#include "batchloom/plan/grouped.h"

#include <numeric>

#include "batchloom/core/argsort.h"
#include "batchloom/order/part_queues.h"

namespace batchloom {
namespace {

enum Purpose { kClasses, kRows };

// Fills `draw` with its turn's share of an endless queue of shuffled passes over [0, size). A draw
// holds no number twice, unless it is larger than a pass.
//
// That needs care where a draw has the end of one pass and the start of the next. So the passes
// form cycles, each up to where a draw and a pass end together, and those of a cycle share one
// shuffle, whose two ends are distinct. Each pass shuffles only its whole draws again.
void read_queue(Key key, int64_t size, int64_t turn, std::span<int64_t> draw) {
  const int64_t count = std::ssize(draw);
  if (count > size) {
    Permutation(size, key.child(turn)).read(0, draw.first(size));
    for (int64_t i = size; i < count; ++i) draw[i] = draw[i - size];
    return;
  }
  const int64_t draws_in_cycle = size / std::gcd(size, count);
  const Key cycle = key.child(turn / draws_in_cycle);
  const int64_t pass = turn % draws_in_cycle * count / size;
  const int64_t first = turn % draws_in_cycle * count % size;
  const Permutation shared(size, cycle.child(0));
  if (first + count > size) {
    shared.read(first, draw.first(size - first));
    shared.read(0, draw.subspan(size - first));
  } else if (pass == 0) {
    shared.read(first, draw);
  } else {
    const int64_t head = first % count;
    Permutation((size - head) / count * count, cycle.child(pass)).read(first - head, draw);
    for (int64_t& place : draw) place = shared[head + place];
  }
}

}  // namespace

Grouped::Grouped(std::span<const int64_t> labels, std::span<const int64_t> class_sizes,
                 Settings settings)
    : settings_(settings), rows_(argsort(Indices(labels.begin(), labels.end()))) {
  for (int64_t first = 0; const int64_t size : class_sizes) {
    if (size >= settings.least_rows) members_.push_back({first, first + size});
    first += size;
  }
}

Schedule Grouped::schedule(Key seed, int64_t epoch) const {
  require_countable(epoch, steps() * batch_size());
  return [this, epoch, class_key = seed.child(kClasses), row_key = seed.child(kRows)](
             int64_t step, Selection& selection) {
    const int64_t classes = settings_.classes;
    const int64_t batch = epoch * steps() + step;
    selection.rows.resize(batch_size());
    const std::span rows(selection.rows);
    // The classes wait at the front, and are replaced by their rows from the back.
    read_queue(class_key, std::ssize(members_), batch, rows.first(classes));
    for (int64_t place = classes - 1; place >= 0; --place) {
      const int64_t drawn = rows[place];
      const int64_t pass = (batch * classes + place) / std::ssize(members_);
      const std::span own = rows.subspan(place * settings_.per_class, settings_.per_class);
      read_queue(row_key.child(drawn), members_[drawn].size(), pass, own);
      for (int64_t& row : own) row += members_[drawn].begin;
    }
    for (int64_t& row : rows) row = rows_[row];
  };
}

ShardingRules Grouped::sharding() const {
  return {.drop_last = settings_.drop_last, .lines_together = settings_.per_class};
}

std::vector<ShapeClass> Grouped::shape_classes() const {
  return {{batch_size(), batch_size(), steps(), {}}};
}

}  // namespace batchloom
