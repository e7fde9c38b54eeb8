// From a row of images to its pixels.
#pragma once

#include <variant>

#include "batchloom/core/array_view.h"
#include "batchloom/gather/copy/chunk_index.h"
#include "batchloom/gather/image/jpeg.h"
#include "batchloom/gather/image/pixel_cache.h"

namespace batchloom::image {

// Encoded images, or a uint8 array of shape (images, height, width, channels).
using Source = std::variant<ArrayView, std::shared_ptr<const ByteSource>>;

// Arrays keep their channels, but for `grey`.
enum class Mode { rgb, grey, raw };

struct DecodeOptions {
  Mode mode = Mode::rgb;
  int64_t max_pixels = INT64_MAX;  // an encoded image that has more is left to the general decoder
  bool apply_exif = false;
  int64_t cache_bytes = 0;
  bool only_plain_jpegs = false;  // or else we decode even files of which Pillow might complain
};

// Decodes, whole and as the options say, what the JPEG library leaves. `damage` is that library's
// complaint, if it had one.
class GeneralDecoder {
 public:
  virtual ~GeneralDecoder() = default;

  // From any thread. Gives nothing if it fails, or cannot run there at present.
  virtual std::optional<Image> try_decode(const Encoded& image,
                                          const std::string& damage) const = 0;

  // From the thread that takes the batch only. Its errors name the image.
  virtual Image decode(const Encoded& image, const std::string& damage,
                       const std::string& name) const = 0;
};

// One row on its way through a `Reader`.
class Picture {
 public:
  // Whether the size is known, so that the reader can be asked for pixels.
  bool known() const { return whole_ || header_; }
  Size size() const { return whole_ ? whole_->size : header_.value_or(JpegHeader{}).size; }
  Sample sample() const { return whole_ ? whole_->sample : Sample::uint8; }

  // Frees whatever has been decoded for it alone.
  void forget_pixels() {
    if (decoded_ && whole_ && whole_->first == decoded_->pixels().first) whole_.reset();
    decoded_.reset();
  }

 private:
  friend class Reader;

  int64_t row_ = 0;
  Encoded encoded_;
  std::optional<JpegHeader> header_;
  std::string damage_;
  std::optional<Pixels> whole_;
  std::optional<Image> decoded_;  // the whole or a part, unless an array or the cache holds it
};

// Safe to use from several threads.
class Reader {
 public:
  // `column` is for errors.
  Reader(std::string column, std::vector<Source> chunks, DecodeOptions options,
         std::shared_ptr<const GeneralDecoder> general);

  // Finds an image's size, if that takes no general decoder. Throws DataError.
  Picture open(int64_t row) const;

  // Decodes no more than it must of a known picture, which then holds the pixels.
  // Gives nothing if the picture turns out to need the general decoder.
  std::optional<Pixels> pixels(Picture& picture, Box box) const;

  // Both have the general decoder make the picture known, as its methods of these names do.
  bool try_decode(Picture& picture) const;
  void decode(Picture& picture) const;

  // For errors.
  std::string name_of(int64_t row) const;

  const DecodeOptions& options() const { return options_; }
  bool decodes() const { return decodes_; }
  bool is_encoded(int64_t row) const { return chunks_[index_.find(row).chunk].index() == 1; }
  bool mapped() const;
  void read_ahead(Range rows) const;

  // Starts a small image of an array on its way into the processor's cache.
  void prefetch(int64_t row) const;

 private:
  std::optional<JpegHeader> header_of(Bytes file, std::string& damage) const;
  int64_t channels_of(const JpegHeader& header) const;
  std::optional<Image> decode_box(const Encoded& encoded, const JpegHeader& header, Box box,
                                  std::string& damage) const;
  void keep(Image whole, Picture& picture) const;

  std::string column_;
  std::vector<Source> chunks_;
  ChunkIndex index_;
  DecodeOptions options_;
  std::shared_ptr<const GeneralDecoder> general_;
  std::unique_ptr<PixelCache> cache_;
  bool decodes_ = false;
};

}  // namespace batchloom::image
