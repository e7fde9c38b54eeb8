#include "batchloom/plan/shards/packed.h"

#include "batchloom/core/permutation.h"

namespace batchloom {
namespace {

enum Purpose { kContents, kLines };

}  // namespace

ShardPacking::ShardPacking(std::span<const int64_t> lengths, OverlongPolicy policy,
                           std::span<const int64_t> rows)
    : lengths_(lengths), policy_(policy), entries_(lengths, policy) {
  for (int64_t first = 0; const int64_t count : rows) {
    const Range own{first, first + count};
    lines_.push_back(entries_.pack(own));
    counts_.push_back(lines_.back().count());
    first_entries_.push_back(entries_.of(own).begin);
    entry_counts_.push_back(entries_.of(own).size());
    first = own.end;
  }
}

ShardContents::Writer ShardPacking::open(ShardWindow window) const {
  std::vector<Positions> contents;
  contents.reserve(window.pieces.size());
  for (const auto& [shard, key, own, at] : window.pieces) {
    contents.push_back(lines_[shard].fill(key ? std::optional(key->child(kContents)) : key));
  }
  return [this, window = std::move(window), contents = std::move(contents)](
             std::span<const int64_t> units, Selection& selection) {
    selection.line_length = policy_.limit;
    for (const int64_t unit : units) {
      const size_t number = window.find(unit);
      const auto& [shard, key, own, at] = window.pieces[number];
      int64_t bin = own.begin + unit - at;
      if (key) bin = Permutation(counts_[shard], key->child(kLines))[bin];
      const Range slots = lines_[shard].slots(bin);
      const int64_t line = selection.lines();
      for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
        append(selection, line, entries_[first_entries_[shard] + contents[number][slot]]);
      }
    }
    policy_.crop(lengths_, window.key, selection);
  };
}

std::vector<ShapeClass> ShardPacking::shape_classes(int64_t units, int64_t steps,
                                                    bool /*repeats*/) const {
  int64_t fullest = 0;
  for (const LineBins& lines : lines_) {
    for (int64_t line = 0; line < lines.count(); ++line) {
      fullest = std::max(fullest, lines.slots(line).size());
    }
  }
  return {{units, units * fullest, steps, {policy_.limit}}};
}

}  // namespace batchloom
