#pragma once

#include <functional>
#include <variant>

#include "batchloom/core/array_view.h"
#include "batchloom/gather/copy/chunk_index.h"
#include "batchloom/gather/image/jpeg.h"
#include "batchloom/gather/kernel.h"

namespace batchloom {

struct ImageFiles {
  std::vector<std::string> paths;
};

// Files, or a uint8 array of shape (images, height, width, channels).
using ImageSource = std::variant<ArrayView, std::shared_ptr<const ImageFiles>>;

// Decodes whole files to arrays of shape (height, width, 3), and shows each to `take` in order.
using GeneralDecoder = std::function<void(const std::vector<std::string>& paths,
                                          const std::function<void(const ArrayView&)>& take)>;

// Crops of one size, channels first.
class Images final : public Kernel {
 public:
  Images(std::vector<ImageSource> chunks, CropOptions options, DecodeOptions decoding,
         GeneralDecoder general_decoder);

  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  void finish(const Selection& selection, std::span<const Array> arrays) const override;
  int64_t extra_work_per_entry() const override;
  bool mapped() const override;
  void read_ahead(Range rows) const override;

 private:
  void crop_array(const ArrayView& array, const std::byte* image, Key key, std::byte* out) const;

  std::vector<ImageSource> chunks_;
  ChunkIndex index_;
  CropOptions options_;
  DecodeOptions decoding_;
  GeneralDecoder general_decoder_;
  bool has_files_ = false;
};

}  // namespace batchloom
