// From a row of an image column to its pixels.
#pragma once

#include <functional>

#include "batchloom/gather/image/geometry.h"
#include "batchloom/gather/image/jpeg.h"
#include "batchloom/gather/image/pixel_cache.h"

namespace batchloom::image {

// Encoded images, or a uint8 array of shape (images, height, width, channels).
using Source = std::variant<ArrayView, std::shared_ptr<const EncodedImages>>;

// Arrays keep their channels, but for `grey`.
enum class Mode { rgb, grey, raw };

struct DecodeOptions {
  Mode mode = Mode::rgb;
  int64_t max_pixels = INT64_MAX;  // of an encoded image, and of any image once it is resized
  bool apply_exif = false;
  int64_t cache_bytes = 0;
};

// Decodes, whole and as the options say, what the JPEG library leaves. `damage` is that library's
// complaint, if it had one.
class GeneralDecoder {
 public:
  virtual ~GeneralDecoder() = default;

  // From any thread. Gives nothing if it fails, or cannot run there at present.
  virtual std::optional<Image> try_decode(const Encoded& image,
                                          const std::string& damage) const = 0;

  // From `Kernel::finish` only. Its errors name the image.
  virtual Image decode(const Encoded& image, const std::string& damage,
                       const std::string& name) const = 0;
};

enum class Stage { fill, finish };

// Safe to use from several threads.
class Reader {
 public:
  // Gives an image's geometry once its size is known. It may be asked more than once.
  using Choose = std::function<Geometry(Size)>;

  // `column` is for errors.
  Reader(std::string column, std::vector<Source> chunks, DecodeOptions options,
         std::shared_ptr<const GeneralDecoder> general);

  // Decodes no more than it must. Throws FileError. In the fill stage it may return false, and must
  // then be called again in the finish stage.
  bool write(int64_t row, Stage stage, const Choose& choose, const PixelWriter& writer,
             std::byte* out) const;

  // Of an array's image, or from the header of a JPEG that the library can decode.
  std::optional<Size> size_of(int64_t row) const;

  bool decodes() const { return decodes_; }
  bool mapped() const;
  void read_ahead(Range rows) const;

 private:
  struct Request {
    int64_t row;
    const Choose& choose;
    const PixelWriter& writer;
    std::byte* out;
  };

  bool write_encoded(const Encoded& encoded, Stage stage, const Request& request) const;
  void write_whole(const Pixels& pixels, const Request& request) const;
  void write_region(const Transform& transform, const Pixels& pixels, const Request& request) const;
  Transform transform_for(Size size, Sample sample, const Request& request) const;
  std::optional<JpegHeader> header_of(const Encoded& encoded, std::string& damage) const;
  std::optional<Image> decode_box(const Encoded& encoded, const JpegHeader& header, Box box,
                                  std::string& damage) const;
  std::string name_of(int64_t row) const;

  std::string column_;
  std::vector<Source> chunks_;
  ChunkIndex index_;
  DecodeOptions options_;
  std::shared_ptr<const GeneralDecoder> general_;
  std::unique_ptr<PixelCache> cache_;
  bool decodes_ = false;
};

}  // namespace batchloom::image
