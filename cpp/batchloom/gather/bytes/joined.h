#pragma once

#include <optional>

#include "batchloom/core/array_view.h"
#include "batchloom/core/memory.h"
#include "batchloom/gather/bytes/source.h"
#include "batchloom/gather/copy/offsets.h"

namespace batchloom {

// Borrowed rows that lie end to end, as do their indexes if they have any.
class JoinedBytes final : public ByteSource {
 public:
  struct Strings {
    ArrayView bytes;  // contiguous
    std::shared_ptr<const Offsets> offsets;

    Bytes operator[](int64_t row) const {
      const Range own = offsets->find(row).values;
      return Bytes(reinterpret_cast<const std::uint8_t*>(bytes.data) + own.begin, own.size());
    }
  };

  JoinedBytes(int64_t size, Strings rows, std::optional<Strings> indexes)
      : size_(size), rows_(std::move(rows)), indexes_(std::move(indexes)) {}

  int64_t size() const override { return size_; }

  Encoded read(int64_t row, Bytes /*signature*/) const override {
    return {rows_[row], indexes_ ? (*indexes_)[row] : Bytes()};
  }

  void read_ahead(Range rows) const override {
    if (!rows_.bytes.mapped) return;
    rows_.offsets->for_each_chunk(rows, [&](int64_t, Range own) {
      batchloom::read_ahead(rows_.bytes.data + own.begin, own.size());
    });
  }

 private:
  int64_t size_;
  Strings rows_;
  std::optional<Strings> indexes_;
};

}  // namespace batchloom
