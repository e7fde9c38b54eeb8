#include "batchloom/plan/chunks/pass.h"

#include <numeric>
#include <utility>

#include "batchloom/core/progress.h"

namespace batchloom {

Pass::Pass(const Corpus& corpus, std::optional<Key> key) : corpus_(corpus) {
  if (key) order_.emplace(corpus.blocks(), *key);
}

std::span<int64_t> Pass::read(int64_t group, std::span<int64_t> buffer) const {
  const int64_t first = group * kGroup;
  const auto blocks = buffer.first(std::min<int64_t>(std::ssize(buffer), corpus_.blocks() - first));
  if (order_) {
    order_->read(first, blocks);
  } else {
    std::iota(blocks.begin(), blocks.end(), first);
  }
  for (const int64_t block : blocks) {
    const Range rows = corpus_.rows_of(block);
    corpus_.prefetch(rows.begin);
    if (rows.size() > 1) corpus_.prefetch(rows.end);
  }
  return blocks;
}

int64_t Pass::frames_in(std::span<const int64_t> blocks) const {
  int64_t frames = 0;
  for (const int64_t block : blocks) frames += corpus_.frames_of(corpus_.rows_of(block)).size();
  return frames;
}

// The offsets are read in stored order, and each block's frames are added to its group's. Reading
// them in the pass's order would miss the cache and the TLB for each block.
Indices Pass::make_index() const {
  constexpr int64_t kAtOnce = 256;
  constexpr size_t kAhead = 32;  // additions, whose sums are already on their way
  Indices index(groups());
  std::array<int64_t, kAtOnce> buffer{};
  std::array<int64_t, kAtOnce + kAhead> positions{};  // the spare ones stay 0
  for (int64_t first = 0; first < corpus_.blocks(); first += kAtOnce) {
    note_turn("shuffling", first + kAtOnce - 1, corpus_.blocks());
    const std::span<int64_t> sizes = corpus_.sizes_from(first, buffer);
    if (order_) {
      order_->find(first, std::span(positions).first(sizes.size()));
    } else {
      std::iota(positions.begin(), positions.begin() + std::ssize(sizes), first);
    }
    for (size_t i = 0; i < sizes.size(); ++i) {
      __builtin_prefetch(&index[static_cast<size_t>(positions[i + kAhead]) / kGroup], 1);
      index[static_cast<size_t>(positions[i]) / kGroup] += sizes[i];
    }
  }
  int64_t frame = 0;
  for (int64_t& start : index) frame += std::exchange(start, frame);
  if (frame != corpus_.frames()) corpus_.refuse({0, corpus_.rows()});
  return index;
}

Pass::Mark Pass::find(const Indices& index, int64_t frame) {
  const int64_t* start = index.data();
  for (size_t span = index.size(); span > 1; span -= span / 2) {
    // Both of the next probes, since a large index is not in the cache.
    __builtin_prefetch(start + span / 4);
    __builtin_prefetch(start + span / 2 + span / 4);
    start += start[span / 2] <= frame ? span / 2 : 0;
  }
  return {start - index.data(), *start};
}

Pass::Mark Pass::find_from_end(int64_t frame) const {
  std::array<int64_t, kGroup> buffer;
  for (Mark mark{groups() - 1, corpus_.frames()}; mark.group > 0; --mark.group) {
    mark.frame -= frames_in(read(mark.group, buffer));
    if (mark.frame <= frame) return mark;
  }
  return {};
}

}  // namespace batchloom
