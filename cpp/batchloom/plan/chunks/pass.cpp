#include "batchloom/plan/chunks/pass.h"

#include <numeric>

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

Indices Pass::make_index() const {
  constexpr int64_t kGroupsAtOnce = 8;  // so that the first offsets have come when they are needed
  Indices index(groups());
  std::array<int64_t, kGroupsAtOnce * kGroup> buffer;
  int64_t frame = 0;
  for (int64_t group = 0; group < groups();) {
    note_turn("shuffling", group * kGroup + std::ssize(buffer) - 1, corpus_.blocks());
    for (std::span<int64_t> blocks = read(group, buffer); !blocks.empty(); ++group) {
      const size_t size = std::min<size_t>(kGroup, blocks.size());
      index[group] = frame;
      frame += frames_in(blocks.first(size));
      blocks = blocks.subspan(size);
    }
  }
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
