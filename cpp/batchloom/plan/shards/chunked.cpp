#include "batchloom/plan/shards/chunked.h"

#include <atomic>
#include <memory>

#include "batchloom/plan/chunks/line.h"
#include "batchloom/plan/chunks/pass.h"

namespace batchloom {
namespace {

// A shard's sequences in the order of one pass. Each member refers to the one before.
struct OpenShard {
  OpenShard(const std::string& column, Indices given, int64_t block, std::optional<Key> key)
      : offsets(std::move(given)),
        corpus(column, std::array{as_array(offsets)}, {0, std::ssize(offsets) - 1}, block),
        pass(corpus, key),
        index(pass.make_index()) {}

  static OffsetArray as_array(const Indices& offsets) {
    return {std::as_bytes(std::span(offsets)).data(), OffsetArray::Form::int64,
            std::ssize(offsets) - 1, offsets.back(), false};
  }

  Indices offsets;
  Corpus corpus;
  Pass pass;
  Indices index;
};

// Made when a line first needs it, so that a resumed window leaves finished shards alone. Threads
// may both make it, since one that waited for the other could be holding the GIL.
class LazyShard {
 public:
  LazyShard() = default;
  LazyShard(const LazyShard&) = delete;
  LazyShard& operator=(const LazyShard&) = delete;
  ~LazyShard() { delete shard_.load(); }

  template <class Make>
  const OpenShard& get(const Make& make) {
    const OpenShard* known = shard_.load();
    if (known) return *known;
    std::unique_ptr<const OpenShard> made = make();
    return *(shard_.compare_exchange_strong(known, made.get()) ? made.release() : known);
  }

 private:
  std::atomic<const OpenShard*> shard_ = nullptr;
};

}  // namespace

ShardChunks::ShardChunks(std::string column, std::span<const int64_t> rows,
                         std::span<const int64_t> frames, Unit line, int64_t block,
                         OffsetReader read_offsets)
    : column_(std::move(column)),
      first_rows_(first_rows(rows)),
      frames_(frames.begin(), frames.end()),
      line_(line),
      block_(block),
      read_offsets_(std::move(read_offsets)) {}

ShardContents::Writer ShardChunks::open(ShardWindow window) const {
  auto shards = std::make_shared<std::vector<LazyShard>>(window.pieces.size());
  return [this, window = std::move(window), shards = std::move(shards)](
             std::span<const int64_t> units, Selection& selection) {
    selection.line_length = line_.length;
    for (const int64_t unit : units) {
      const int64_t start = unit * line_.length;
      const int64_t end = line_.length + line_.after;
      LineCutter line{selection, line_.before || line_.after,
                      std::max(-line_.before, window.pieces[0].at - start)};
      for (size_t i = window.find(start + line.at); i < shards->size() && line.at < end; ++i) {
        const ShardPiece& piece = window.pieces[i];
        const int64_t frame = piece.own.begin + start + line.at - piece.at;
        const Range wanted{frame, std::min(piece.own.end, frame + end - line.at)};
        const OpenShard& shard = (*shards)[i].get([&] {
          return std::make_unique<OpenShard>(column_, read_offsets_(piece.shard), block_,
                                             piece.key);
        });
        shard.pass.walk(Pass::find(shard.index, frame), wanted, [&](int64_t row, Range frames) {
          line.add(first_rows_[piece.shard] + row, frames);
        });
      }
    }
  };
}

// Without the lengths, any frame may be a sequence of its own.
std::vector<ShapeClass> ShardChunks::shape_classes(int64_t units, int64_t steps,
                                                   bool repeats) const {
  const int64_t fullest = repeats ? line_.length : std::min(line_.length, first_rows_.back());
  return {{units, units * fullest, steps, {line_.length}}};
}

}  // namespace batchloom
