#include "batchloom/plan/packed.h"

#include "batchloom/core/argsort.h"
#include "batchloom/core/permutation.h"

namespace batchloom {

Packed::Packed(std::span<const int64_t> lengths, Cutting cutting, int64_t batch_size, bool shuffle)
    : pieces_(cut(lengths, cutting)),
      lines_(pack(pieces_, cutting.limit)),
      line_length_(cutting.limit),
      batch_size_(batch_size),
      shuffle_(shuffle) {}

std::vector<Packed::Piece> Packed::cut(std::span<const int64_t> lengths, Cutting cutting) {
  std::vector<Piece> pieces;
  pieces.reserve(lengths.size());
  cutting.for_each_piece(lengths,
                         [&](int64_t row, Range piece) { pieces.push_back({row, piece}); });
  return pieces;
}

Bins Packed::pack(std::span<const Piece> pieces, int64_t line_length) {
  std::vector<Bins::Size> sizes;
  Indices shortfalls;
  for (const Piece& piece : pieces) {
    sizes.push_back({piece.frames.size(), 0, 0});
    shortfalls.push_back(line_length - piece.frames.size());
  }
  return {sizes, {line_length, 0, 0}, argsort(std::move(shortfalls))};
}

Schedule Packed::schedule(Key seed, int64_t epoch) const {
  const Key key = seed.child(epoch);
  return [this, contents = lines_.fill(shuffle_ ? std::optional(key.child(0)) : std::nullopt),
          order = Permutation(lines_.count(), key.child(1))](int64_t step, Selection& selection) {
    const int64_t first = step * batch_size_;
    selection.line_length = line_length_;
    for (int64_t line = 0; line < std::min(batch_size_, lines_.count() - first); ++line) {
      const Range slots = lines_.slots(shuffle_ ? order[first + line] : first + line);
      for (int64_t slot = slots.begin, frame = 0; slot < slots.end; ++slot) {
        const Piece& piece = pieces_[contents[slot]];
        selection.rows.push_back(piece.row);
        selection.windows.push_back(piece.frames);
        selection.places.push_back({line, frame});
        frame += piece.frames.size();
      }
    }
  };
}

}  // namespace batchloom
