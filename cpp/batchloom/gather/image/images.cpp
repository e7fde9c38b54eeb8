#include "batchloom/gather/image/images.h"

namespace batchloom::image {
namespace {

constexpr int64_t kWorkToDecode = 4 << 20;

}  // namespace

void ImageKernel::measure(const Selection& selection, std::span<Array> arrays) const {
  const auto [size, channels, channels_last] = writer_.shape();
  if (channels_last) {
    arrays[0].shape = {selection.size(), size.height, size.width, channels};
  } else {
    arrays[0].shape = {selection.size(), channels, size.height, size.width};
  }
  arrays[0].unfinished.assign(reader_->decodes() ? selection.size() : 0, false);
}

void ImageKernel::fill(const Selection& selection, Range entries,
                       std::span<const Array> arrays) const {
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (!write(selection, entry, Stage::fill, arrays[0])) arrays[0].unfinished[entry] = true;
  }
}

void ImageKernel::finish(const Selection& selection, std::span<const Array> arrays) const {
  for (int64_t entry = 0; entry < std::ssize(arrays[0].unfinished); ++entry) {
    if (arrays[0].unfinished[entry]) write(selection, entry, Stage::finish, arrays[0]);
  }
}

bool ImageKernel::write(const Selection& selection, int64_t entry, Stage stage,
                        const Array& array) const {
  const auto choose = [&](Size size) { return geometry(selection, entry, size); };
  return reader_->write(selection.rows[entry], stage, std::cref(choose), writer_,
                        array.memory + entry * writer_.bytes());
}

int64_t ImageKernel::extra_work_per_entry() const { return reader_->decodes() ? kWorkToDecode : 0; }

}  // namespace batchloom::image
