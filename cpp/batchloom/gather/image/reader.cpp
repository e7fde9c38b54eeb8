#include "batchloom/gather/image/reader.h"

#include "batchloom/core/memory.h"
#include "batchloom/gather/copy/rows.h"
#include "batchloom/gather/image/image_error.h"
#include "batchloom/gather/image/jpeg_index.h"
#include "batchloom/gather/image/jpeg_splice.h"

namespace batchloom::image {
namespace {

constexpr int64_t kMostToPrefetch = 4 << 10;

Pixels pixels_in(const ArrayView& array, int64_t row) {
  return {reinterpret_cast<const uint8_t*>(array.data + row * array.strides[0]),
          {array.shape[1], array.shape[2]},
          array.shape[3],
          array.strides[1],
          array.strides[2],
          array.strides[3]};
}

}  // namespace

Reader::Reader(std::string column, std::vector<Source> chunks, DecodeOptions options,
               std::shared_ptr<const GeneralDecoder> general)
    : column_(std::move(column)),
      chunks_(std::move(chunks)),
      options_(options),
      general_(std::move(general)) {
  int64_t total = 0;
  for (const Source& chunk : chunks_) {
    const auto* array = std::get_if<ArrayView>(&chunk);
    const int64_t rows = array ? array->shape.front() : std::get<1>(chunk)->size();
    index_.append(rows);
    total += rows;
    decodes_ = decodes_ || !array;
  }
  cache_ = std::make_unique<PixelCache>(total, decodes_ ? options.cache_bytes : 0);
}

Picture Reader::open(int64_t row) const {
  Picture picture;
  picture.row_ = row;
  const auto [chunk, own] = index_.find(row);
  if (const auto* array = std::get_if<ArrayView>(&chunks_[chunk])) {
    picture.whole_ = pixels_in(*array, own);
  } else if (const Image* cached = cache_->find(row)) {
    picture.whole_ = cached->pixels();
  } else {
    picture.encoded_ = std::get<1>(chunks_[chunk])->read(own, kJpegSignature);
    picture.header_ = header_of(picture.encoded_.bytes, picture.damage_);
  }
  return picture;
}

std::optional<Pixels> Reader::pixels(Picture& picture, Box box) const {
  if (!picture.whole_ && picture.header_) {
    const JpegHeader header = *picture.header_;
    if (cache_->has_room(header.size.height * header.size.width * channels_of(header))) {
      std::string ignored;  // damage counts only where a loader without a cache would meet it
      auto whole = decode_box(picture.encoded_, header, Box::all_of(header.size), ignored);
      if (whole) keep(std::move(*whole), picture);
    }
    if (!picture.whole_) {
      picture.decoded_ = decode_box(picture.encoded_, header, box, picture.damage_);
      if (picture.decoded_) return picture.decoded_->pixels();
    }
  }
  if (!picture.whole_) return {};
  const Pixels part = picture.whole_->part(box);
  if (options_.mode != Mode::grey || part.channels < 3) return part;
  return picture.decoded_.emplace(grey_of(part)).pixels();
}

bool Reader::try_decode(Picture& picture) const {
  std::optional<Image> whole = general_->try_decode(picture.encoded_, picture.damage_);
  if (whole) keep(std::move(*whole), picture);
  return whole.has_value();
}

void Reader::decode(Picture& picture) const {
  keep(general_->decode(picture.encoded_, picture.damage_, name_of(picture.row_)), picture);
}

void Reader::keep(Image whole, Picture& picture) const {
  Image& own = picture.decoded_.emplace(std::move(whole));
  picture.whole_ = (picture.damage_.empty() ? cache_->offer(picture.row_, own) : own).pixels();
}

std::optional<JpegHeader> Reader::header_of(Bytes file, std::string& damage) const {
  if (options_.only_plain_jpegs && !is_plain_jpeg(file)) return {};
  // Not assigned to an optional from outside the `try`: gcc 12 drops that one's first value, and a
  // throw then leaves it holding whatever was on the stack.
  try {
    const std::optional<JpegHeader> header = read_jpeg_header(file);
    if (header && header->size.height * header->size.width > options_.max_pixels) return {};
    return header && header->has_exif && options_.apply_exif ? std::nullopt : header;
  } catch (const ImageError& error) {
    damage = error.what();
    return {};
  }
}

int64_t Reader::channels_of(const JpegHeader& header) const {
  return options_.mode == Mode::raw ? header.channels : options_.mode == Mode::rgb ? 3 : 1;
}

std::optional<Image> Reader::decode_box(const Encoded& encoded, const JpegHeader& header, Box box,
                                        std::string& damage) const {
  const int64_t channels = options_.mode == Mode::rgb ? 3 : header.channels;
  try {
    const bool indexed = !encoded.index.empty();
    const auto made = indexed ? std::vector<uint8_t>() : index_for_crop(encoded.bytes, box);
    const auto part = splice_jpeg(encoded.bytes, indexed ? encoded.index : made, box);
    auto image = part ? decode_jpeg(part->file, part->box, channels, part->left_edge)
                      : decode_jpeg(encoded.bytes, box, channels);
    if (image && options_.mode == Mode::grey && channels == 3) image = grey_of(image->pixels());
    return image;
  } catch (const ImageError& error) {
    damage = error.what();
    return {};
  }
}

std::string Reader::name_of(int64_t row) const {
  const auto [chunk, own] = index_.find(row);
  const auto* encoded = std::get_if<1>(&chunks_[chunk]);
  const std::string name = encoded ? (*encoded)->name(own) : std::string();
  return name.empty() ? "image " + std::to_string(row) + " of " + column_ : name;
}

bool Reader::mapped() const {
  return std::ranges::any_of(chunks_, [](const Source& chunk) {
    return std::holds_alternative<ArrayView>(chunk) && std::get<ArrayView>(chunk).mapped;
  });
}

void Reader::read_ahead(Range rows) const {
  index_.for_each_chunk(rows, [&](int64_t chunk, Range own) {
    const auto* array = std::get_if<ArrayView>(&chunks_[chunk]);
    array ? Rows(*array).read_ahead(own) : std::get<1>(chunks_[chunk])->read_ahead(own);
  });
}

void Reader::prefetch(int64_t row) const {
  const auto [chunk, own] = index_.find(row);
  const auto* array = std::get_if<ArrayView>(&chunks_[chunk]);
  if (!array) return;
  const int64_t bytes = array->shape[1] * array->shape[2] * array->shape[3];
  if (bytes != array->strides[0] || bytes > kMostToPrefetch) return;
  for (int64_t at = 0; at < bytes; at += kCacheLine) {
    __builtin_prefetch(array->data + own * bytes + at);
  }
}

}  // namespace batchloom::image
