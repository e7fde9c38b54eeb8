#pragma once

#include "batchloom/plan/bins.h"
#include "batchloom/plan/pieces.h"
#include "batchloom/plan/plan.h"

namespace batchloom {

// Several sequences to a line of `cutting.limit` frames, by best fit, longest first.
class Packed final : public Plan {
 public:
  Packed(std::span<const int64_t> lengths, Cutting cutting, int64_t batch_size, bool shuffle);

  int64_t steps() const override { return divide_up(lines_.count(), batch_size_); }
  Schedule schedule(Key seed, int64_t epoch) const override;

 private:
  struct Piece {
    int64_t row;
    Range frames;
  };

  static std::vector<Piece> cut(std::span<const int64_t> lengths, Cutting cutting);
  static Bins pack(std::span<const Piece> pieces, int64_t line_length);

  std::vector<Piece> pieces_;
  Bins lines_;
  int64_t line_length_;
  int64_t batch_size_;
  bool shuffle_;
};

}  // namespace batchloom
