#include "batchloom/plan/chunks/corpora.h"

#include <mutex>

#include "batchloom/core/fork.h"

namespace batchloom {
namespace {

constexpr int64_t kBlocksWorthAnIndex = 2 * Pass::kGroup + 1;
constexpr int64_t kBlocksWorthAThread = 1 << 17;  // about a millisecond

// Guards the slots of all corpora. It is held only for moments.
std::mutex slots_mutex;
[[maybe_unused]] const int registered = hold_across_forks<slots_mutex>();

}  // namespace

Corpora::Corpora(const std::string& column, std::span<const OffsetArray> chunks,
                 std::span<const int64_t> part_sizes, int64_t block)
    : slots_(2 * part_sizes.size()) {
  for (int64_t first = 0; const int64_t rows : part_sizes) {
    report_progress("reading the lengths",
                    static_cast<double>(parts_.size()) / static_cast<double>(part_sizes.size()));
    parts_.emplace_back(column, chunks, Range{first, first + rows}, block);
    first += rows;
  }
}

Corpora::Tag Corpora::tag_of(const PassName& name) {
  return name.seed ? Tag{name.part, name.number, name.seed->word(0)} : Tag{name.part};
}

Pass Corpora::pass(const PassName& name) const {
  if (!name.seed) return {parts_[name.part], std::nullopt};
  return {parts_[name.part], name.seed->child(name.number).child(name.part)};
}

Corpora::Index Corpora::index(const PassName& name) const {
  if (parts_[name.part].blocks() < kBlocksWorthAnIndex) return nullptr;
  const Tag tag = tag_of(name);
  while (true) {
    std::shared_ptr<Background> ahead;
    {
      const std::lock_guard lock(slots_mutex);
      if (slot_of(tag).tag == tag) return slot_of(tag).index;
      if (ahead_ && ahead_tag_ == tag && ahead_->running()) ahead = ahead_;
    }
    if (!ahead) return make_index(name);
    ahead->wait();
  }
}

Corpora::Index Corpora::make_index(const PassName& name) const {
  const Tag tag = tag_of(name);
  const auto store = [&](Slot slot) {  // the old index is freed after the lock is released
    const std::lock_guard lock(slots_mutex);
    std::swap(slot_of(tag), slot);
  };
  store({});
  const auto index = std::make_shared<const Indices>(pass(name).make_index());
  store({tag, index});
  return index;
}

void Corpora::index_ahead(const PassName& name) const {
  if (parts_[name.part].blocks() < kBlocksWorthAThread) return;
  const Tag tag = tag_of(name);
  const std::lock_guard lock(slots_mutex);
  if (stopped_ || slot_of(tag).tag == tag) return;
  if (ahead_ && (ahead_tag_ == tag || ahead_->running())) return;
  ahead_ = std::make_shared<Background>([this, name] { make_index(name); });
  ahead_tag_ = tag;
}

void Corpora::stop_indexing_ahead() {
  std::shared_ptr<Background> ahead;  // stopped once the lock, which its task takes, is released
  const std::lock_guard lock(slots_mutex);
  stopped_ = true;
  ahead.swap(ahead_);
}

}  // namespace batchloom
