#include "batchloom/gather/image/reader.h"

#include "batchloom/core/data_error.h"
#include "batchloom/gather/copy/rows.h"
#include "batchloom/gather/image/image_error.h"
#include "batchloom/gather/image/jpeg_index.h"
#include "batchloom/gather/image/jpeg_splice.h"

namespace batchloom::image {
namespace {

Pixels pixels_in(const ArrayView& array, int64_t row) {
  return {reinterpret_cast<const uint8_t*>(array.data + row * array.strides[0]),
          {array.shape[1], array.shape[2]},
          array.shape[3],
          array.strides[1],
          array.strides[2],
          array.strides[3]};
}

bool exceeds(Size size, int64_t pixels) { return int128_t{size.height} * size.width > pixels; }

std::string over_the_limit(Size size, int64_t pixels) {
  std::string limit = std::to_string(pixels);
  for (int64_t at = std::ssize(limit) - 3; at > 0; at -= 3) limit.insert(at, 1, ',');
  return std::to_string(size.width) + " by " + std::to_string(size.height) +
         " is over max_pixels=" + limit;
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

bool Reader::write(int64_t row, Stage stage, const Choose& choose, const PixelWriter& writer,
                   std::byte* out) const {
  const Request request{row, choose, writer, out};
  const auto [chunk, own] = index_.find(row);
  try {
    if (const auto* array = std::get_if<ArrayView>(&chunks_[chunk])) {
      write_whole(pixels_in(*array, own), request);
    } else if (const Image* cached = cache_->find(row)) {
      write_whole(cached->pixels(), request);
    } else {
      return write_encoded(std::get<1>(chunks_[chunk])->read(own), stage, request);
    }
    return true;
  } catch (const ImageError& error) {
    throw FileError(name_of(row), error.what());
  }
}

bool Reader::write_encoded(const Encoded& encoded, Stage stage, const Request& request) const {
  std::string damage;
  std::optional<Image> whole;
  if (const auto header = header_of(encoded, damage)) {
    const Size size = header->size;
    if (cache_->has_room(size.height * size.width * request.writer.shape().channels)) {
      std::string ignored;  // damage counts only where a loader without a cache would meet it
      whole = decode_box(encoded, *header, Box::all_of(size), ignored);
    }
    if (!whole) {
      const Transform transform = transform_for(size, Sample::uint8, request);
      if (const auto region = decode_box(encoded, *header, transform.region(), damage)) {
        write_region(transform, region->pixels(), request);
        return true;
      }
    }
  }
  if (!whole && stage == Stage::finish)
    whole = general_->decode(encoded, damage, name_of(request.row));
  if (!whole) whole = general_->try_decode(encoded, damage);
  if (!whole) return false;
  write_whole((damage.empty() ? cache_->offer(request.row, *whole) : *whole).pixels(), request);
  return true;
}

void Reader::write_whole(const Pixels& pixels, const Request& request) const {
  const Transform transform = transform_for(pixels.size, pixels.sample, request);
  write_region(transform, pixels.part(transform.region()), request);
}

void Reader::write_region(const Transform& transform, const Pixels& pixels,
                          const Request& request) const {
  if (options_.mode == Mode::grey && pixels.channels >= 3) {
    return transform.write(grey_of(pixels).pixels(), request.writer, request.out);
  }
  transform.write(pixels, request.writer, request.out);
}

Transform Reader::transform_for(Size size, Sample sample, const Request& request) const {
  const Geometry geometry = request.choose(size);
  if (geometry.resized != size && exceeds(geometry.resized, options_.max_pixels)) {
    throw ImageError("once resized, " + over_the_limit(geometry.resized, options_.max_pixels));
  }
  return {geometry, size, sample};
}

std::optional<JpegHeader> Reader::header_of(const Encoded& encoded, std::string& damage) const {
  // Not assigned to an optional from outside the `try`: gcc 12 drops that one's first value, and a
  // throw then leaves it holding whatever was on the stack.
  try {
    const std::optional<JpegHeader> header = read_jpeg_header(encoded.bytes);
    if (header && exceeds(header->size, options_.max_pixels)) return {};  // for the other to refuse
    return header && header->has_exif && options_.apply_exif ? std::nullopt : header;
  } catch (const ImageError& error) {
    damage = error.what();
    return {};
  }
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

std::optional<Size> Reader::size_of(int64_t row) const {
  const auto [chunk, own] = index_.find(row);
  if (const auto* array = std::get_if<ArrayView>(&chunks_[chunk]))
    return pixels_in(*array, own).size;
  try {
    std::string damage;
    const auto header = header_of(std::get<1>(chunks_[chunk])->read(own), damage);
    return header ? std::optional(header->size) : std::nullopt;
  } catch (const ImageError&) {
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

}  // namespace batchloom::image
