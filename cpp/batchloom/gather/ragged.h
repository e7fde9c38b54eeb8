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

// The source of frames that do not lie in memory, such as those of compressed sound. Its methods
// write these frames of a row `stride` bytes apart, and say how many there were. That may be fewer
// than asked for only if the row is neither packed, shifted nor padded on the left.
class FrameDecoder {
 public:
  virtual ~FrameDecoder() = default;

  // On any thread. It gives nothing if it fails.
  virtual std::optional<int64_t> try_decode(int64_t row, Range frames, std::byte* out,
                                            int64_t stride) const = 0;

  // From `Kernel::finish` only, where its errors can be raised.
  virtual int64_t decode(int64_t row, Range frames, std::byte* out, int64_t stride) const = 0;
};

// Sequences, padded or packed, the length of each (int64), and perhaps a mask that is true
// wherever the first array does not hold padding.
class Ragged final : public Kernel {
 public:
  // `number` counts the loader's ragged columns, as a selection's pad_specs do.
  Ragged(std::span<const ArrayView> values, std::shared_ptr<const Offsets> sequences,
         RaggedOptions options, int64_t number);

  // The same kernel with its frames from `decoder`. Its values then only tell a frame's shape.
  Ragged decoded_by(std::shared_ptr<const FrameDecoder> decoder) const;

  int64_t array_count() const override { return 2 + options_.mask; }
  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  void finish(const Selection& selection, std::span<const Array> arrays) const override;
  int64_t extra_work_per_entry() const override;
  bool mapped() const override;
  void add_sources(const Selection& selection, Sources& sources) const override;
  void read_ahead(Range rows) const override;

 private:
  // An entry's frames in the batch: padding that a shift brings in, then `source`, then padding.
  struct Cut {
    const Rows* frames;
    Range source;
    int64_t lead;
    int64_t length;
  };

  enum class Stage : std::uint8_t { fill, finish };

  Cut cut(const Selection& selection, int64_t entry) const;
  void write(const Selection& selection, Range entries, std::span<const Array> arrays,
             Stage stage) const;
  template <bool kPlain>
  void fill_entries(const Selection& selection, Range entries, std::span<const Array> arrays,
                    Stage stage) const;
  void fill_across_seams(const Selection& selection, Range entries, std::span<const Array> arrays,
                         Stage stage) const;
  int64_t decode(int64_t row, Range source, std::byte* out, int64_t stride, Stage stage,
                 std::uint8_t& unfinished) const;
  void convert(int64_t row, const Cut& cut, std::byte* out, int64_t stride) const;
  void pad(std::byte* out, int64_t stride, int64_t frames) const;

  std::vector<Rows> chunks_;
  std::shared_ptr<const Offsets> sequences_;
  RaggedOptions options_;
  int64_t number_;
  std::vector<int64_t> frame_shape_;
  int64_t frame_bytes_;  // in the batch
  bool pads_with_zeros_;
  std::shared_ptr<const FrameDecoder> decoder_;
};

}  // namespace batchloom
