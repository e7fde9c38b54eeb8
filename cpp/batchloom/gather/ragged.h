#pragma once

#include "batchloom/gather/copy/column_cast.h"
#include "batchloom/gather/copy/offsets.h"
#include "batchloom/gather/copy/rows.h"
#include "batchloom/gather/kernel.h"

namespace batchloom {

struct RaggedOptions {
  std::vector<std::byte> pad_item;
  int64_t pad_multiple = 1;
  bool time_major = false;
  int64_t shift = 0;  // frame t holds frame t + shift
  bool pad_left = false;
  bool mask = false;
  std::optional<ColumnCast> cast;  // `pad_item` is of the type that it gives
};

// Sequences, padded or packed, the length of each (int64), and perhaps a mask that is true
// wherever the first array does not hold padding.
class Ragged final : public Kernel {
 public:
  // `number` counts the loader's ragged columns, as a selection's pad_specs do.
  Ragged(std::span<const ArrayView> values, std::shared_ptr<const Offsets> sequences,
         RaggedOptions options, int64_t number);

  int64_t array_count() const override { return 2 + options_.mask; }
  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  bool mapped() const override;
  void read_ahead(Range rows) const override;

 private:
  // An entry's frames in the batch: padding that a shift brings in, then `source`, then padding.
  struct Cut {
    const Rows* frames;
    Range source;
    int64_t lead;
    int64_t length;
  };

  Cut cut(const Selection& selection, int64_t entry) const;
  template <bool kPlain>
  void fill_entries(const Selection& selection, Range entries, std::span<const Array> arrays) const;
  void fill_across_seams(const Selection& selection, Range entries,
                         std::span<const Array> arrays) const;
  void convert(int64_t row, const Cut& cut, std::byte* out, int64_t stride) const;
  void pad(std::byte* out, int64_t stride, int64_t frames) const;

  std::vector<Rows> chunks_;
  std::shared_ptr<const Offsets> sequences_;
  RaggedOptions options_;
  int64_t number_;
  std::vector<int64_t> frame_shape_;
  int64_t frame_bytes_;  // in the batch
  bool pads_with_zeros_;
};

}  // namespace batchloom
