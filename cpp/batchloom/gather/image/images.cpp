#include "batchloom/gather/image/images.h"

#include "batchloom/gather/copy/rows.h"

namespace batchloom {
namespace {

constexpr int64_t kWorkToDecode = 4 << 20;

const std::string& path_in(const ImageSource& source, int64_t row) {
  return std::get<std::shared_ptr<const ImageFiles>>(source)->paths[row];
}

}  // namespace

Images::Images(std::vector<ImageSource> chunks, CropOptions options, DecodeOptions decoding,
               GeneralDecoder general_decoder)
    : chunks_(std::move(chunks)),
      options_(std::move(options)),
      decoding_(decoding),
      general_decoder_(std::move(general_decoder)) {
  for (const ImageSource& chunk : chunks_) {
    const auto* array = std::get_if<ArrayView>(&chunk);
    index_.append(array ? array->shape.front() : std::ssize(std::get<1>(chunk)->paths));
    has_files_ = has_files_ || !array;
  }
}

void Images::measure(const Selection& selection, std::span<Array> arrays) const {
  arrays[0].shape = {selection.size(), options_.channels, options_.height, options_.width};
  arrays[0].unfinished.assign(has_files_ ? selection.size() : 0, false);
}

void Images::fill(const Selection& selection, Range entries, std::span<const Array> arrays) const {
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    const auto [chunk, row] = index_.find(selection.rows[entry]);
    const Key key = selection.key_of(entry, options_.stream);
    std::byte* out = arrays[0].memory + entry * options_.bytes();
    if (const auto* array = std::get_if<ArrayView>(&chunks_[chunk])) {
      crop_array(*array, array->data + row * array->strides.front(), key, out);
    } else {
      const bool done = crop_jpeg(path_in(chunks_[chunk], row), options_, decoding_, key, out);
      arrays[0].unfinished[entry] = !done;
    }
  }
}

void Images::finish(const Selection& selection, std::span<const Array> arrays) const {
  std::vector<int64_t> entries;
  std::vector<std::string> paths;
  for (int64_t entry = 0; entry < std::ssize(arrays[0].unfinished); ++entry) {
    if (!arrays[0].unfinished[entry]) continue;
    const auto [chunk, row] = index_.find(selection.rows[entry]);
    entries.push_back(entry);
    paths.push_back(path_in(chunks_[chunk], row));
  }
  if (entries.empty()) return;
  size_t taken = 0;
  general_decoder_(paths, [&](const ArrayView& image) {
    const int64_t entry = entries.at(taken++);
    crop_array(image, image.data, selection.key_of(entry, options_.stream),
               arrays[0].memory + entry * options_.bytes());
  });
}

// The last three axes of `array` are those of `image`.
void Images::crop_array(const ArrayView& array, const std::byte* image, Key key,
                        std::byte* out) const {
  const auto shape = std::span(array.shape).last(3);
  const auto strides = std::span(array.strides).last(3);
  const Crop crop(options_, shape[0], shape[1], key);
  const std::byte* first = image + crop.rows.begin * strides[0] + crop.columns.begin * strides[1];
  const Pixels pixels{reinterpret_cast<const std::uint8_t*>(first), strides[0], strides[1],
                      strides[2]};
  write_crop(options_, crop, pixels, out);
}

int64_t Images::extra_work_per_entry() const { return has_files_ ? kWorkToDecode : 0; }

bool Images::mapped() const {
  return std::ranges::any_of(chunks_, [](const ImageSource& chunk) {
    return std::holds_alternative<ArrayView>(chunk) && std::get<ArrayView>(chunk).mapped;
  });
}

void Images::read_ahead(Range rows) const {
  index_.for_each_chunk(rows, [&](int64_t chunk, Range own) {
    if (const auto* array = std::get_if<ArrayView>(&chunks_[chunk])) Rows(*array).read_ahead(own);
  });
}

}  // namespace batchloom
