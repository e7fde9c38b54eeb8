#pragma once

#include <memory>

#include "batchloom/core/background.h"
#include "batchloom/plan/chunks/pass.h"

namespace batchloom {

// The parts of a column, and the indexes of the passes over them that are in use.
//
// A small part may make millions of passes in one epoch, so an index is made when it is first
// needed, and each part keeps two. The methods may be called from any thread, and after a fork.
class Corpora {
 public:
  // A pass is named by its number and by the seed, which is absent if nothing is shuffled.
  struct PassName {
    int64_t part;
    uint64_t number;
    std::optional<Key> seed;
  };

  using Index = std::shared_ptr<const Indices>;

  Corpora(const std::string& column, std::span<const OffsetArray> chunks,
          std::span<const int64_t> part_sizes, int64_t block);

  int64_t size() const { return std::ssize(parts_); }
  const Corpus& operator[](int64_t part) const { return parts_[part]; }

  Pass pass(const PassName& name) const;

  // Null for a part so small that it needs none. Making one takes seconds for a large part.
  Index index(const PassName& name) const;

  // Starts on this index in the background, if it is worth a thread and none is in the making. It
  // takes the place of the index two passes before it.
  void index_ahead(const PassName& name) const;

  // Stops the indexing for good, since the offsets are about to go away.
  void stop_indexing_ahead();

 private:
  struct Tag {
    int64_t part = -1;
    uint64_t number = 0;
    uint64_t seed = 0;

    bool operator==(const Tag&) const = default;
  };

  struct Slot {
    Tag tag;
    Index index;
  };

  static Tag tag_of(const PassName& name);
  Slot& slot_of(const Tag& tag) const { return slots_[2 * tag.part + tag.number % 2]; }
  Index make_index(const PassName& name) const;

  std::vector<Corpus> parts_;
  // A mutex in the .cpp file guards the rest.
  mutable std::vector<Slot> slots_;
  bool stopped_ = false;
  mutable Tag ahead_tag_;
  mutable std::shared_ptr<Background> ahead_;  // last, since its task uses the others
};

}  // namespace batchloom
