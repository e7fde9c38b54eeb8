#include "batchloom/gather/image/images.h"

#include "batchloom/core/data_error.h"
#include "batchloom/gather/image/image_error.h"
#include "batchloom/gather/image/key_draws.h"
#include "batchloom/gather/image/placement.h"

namespace batchloom::image {
namespace {

constexpr int64_t kWorkToDecode = 4 << 20;
constexpr int64_t kWorkPerStep = 32;                 // for each pixel
constexpr uint64_t kStepsLabel = uint64_t{1} << 32;  // far from the words that the crop draws

void require_within(Size size, int64_t max_pixels) {
  if (int128_t{size.height} * size.width <= max_pixels) return;
  std::string limit = std::to_string(max_pixels);
  for (int64_t at = std::ssize(limit) - 3; at > 0; at -= 3) limit.insert(at, 1, ',');
  throw ImageError("once resized, " + std::to_string(size.width) + " by " +
                   std::to_string(size.height) + " is over max_pixels=" + limit);
}

// The least box that holds both.
Box around(Box a, Box b) {
  return Box::of({std::min(a.top, b.top), std::max(a.rows().end, b.rows().end)},
                 {std::min(a.left, b.left), std::max(a.columns().end, b.columns().end)});
}

void keep_only_moves(Operations& operations) {
  const Operations all = operations;
  operations.reset(all.source());
  for (const Operation& operation : all.list()) {
    const Effect* effect = std::get_if<Effect>(&operation);
    if (effect ? !std::holds_alternative<Warp>(*effect) : std::holds_alternative<Erase>(operation))
      continue;
    std::visit([&](const auto& move) { operations.add(move); }, operation);
  }
}

void write_matrix(const Matrix& matrix, float* out) {
  out =
      std::ranges::transform(matrix, out, [](double each) { return static_cast<float>(each); }).out;
  std::ranges::copy(std::array{0.0F, 0.0F, 1.0F}, out);
}

}  // namespace

int64_t Images::array_count() const {
  return std::ssize(views_) + std::ranges::count(views_, true, &View::has_matrix);
}

void Images::measure(const Selection& selection, std::span<Array> arrays) const {
  for (auto array = arrays.begin(); const View& view : views_) {
    const auto [height, width] = view.crop.size;
    const int64_t channels = view.palette.channels();
    if (view.channels_last) {
      (array++)->shape = {selection.size(), height, width, channels};
    } else {
      (array++)->shape = {selection.size(), channels, height, width};
    }
    if (view.has_matrix) (array++)->shape = {selection.size(), 3, 3};
  }
  arrays[0].unfinished.assign(reader_->decodes() ? selection.size() : 0, false);
}

void Images::fill(const Selection& selection, Range entries, std::span<const Array> arrays) const {
  Job job{selection, arrays, std::vector<Easel>(views_.size())};
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (entry + 1 < entries.end) reader_->prefetch(selection.rows[entry + 1]);
    Picture picture = reader_->open(selection.rows[entry]);
    if (picture.known() && paint(picture, entry, job)) continue;
    if (reader_->try_decode(picture) && paint(picture, entry, job)) continue;
    arrays[0].unfinished[entry] = true;
  }
}

void Images::finish(const Selection& selection, std::span<const Array> arrays) const {
  for (int64_t entry = 0; entry < std::ssize(arrays[0].unfinished); ++entry) {
    if (!arrays[0].unfinished[entry]) continue;
    Job job{selection, arrays, std::vector<Easel>(views_.size())};
    Picture picture = reader_->open(selection.rows[entry]);
    if (picture.known() && paint(picture, entry, job)) continue;
    reader_->decode(picture);
    paint(picture, entry, job);
  }
}

bool Images::paint(Picture& picture, int64_t entry, Job& job) const try {
  Box region;
  for (size_t number = 0; number < views_.size(); ++number) {
    const View& view = views_[number];
    Easel& easel = job.easels[number];
    easel.operations.reset(picture.size());
    draw(view, job.selection.key_of(entry, view.stream), easel.operations);
    easel.region = easel.painter.plan(easel.operations, picture.sample());
    region = number == 0 ? easel.region : around(region, easel.region);
  }
  const std::optional<Pixels> pixels = reader_->pixels(picture, region);
  if (!pixels) return false;
  auto array = job.arrays.begin();
  for (size_t number = 0; number < views_.size(); ++number) {
    const View& view = views_[number];
    const Easel& easel = job.easels[number];
    std::byte* memory = (array++)->memory + entry * view.bytes();
    easel.painter.paint(pixels->part(easel.region.relative_to(region)),
                        Canvas(memory, view.crop.size, view.palette, view.channels_last));
    if (view.has_matrix)
      write_matrix(placement(easel.operations), (array++)->data<float>() + 9 * entry);
  }
  return true;
} catch (const ImageError& error) {
  throw FileError(reader_->name_of(job.selection.rows[entry]), error.what());
}

void Images::draw(const View& view, Key key, Operations& operations) const {
  draw_crop(view.crop, key, operations);
  for (const Operation& operation : operations.list()) {
    const auto* resize = std::get_if<Resize>(&operation);
    if (resize) require_within(resize->size, reader_->options().max_pixels);
  }
  if (view.steps.empty()) return;
  // Each step has a key of its own, so that a change to one leaves the others' draws.
  for (uint64_t number = 0; const Step& step : view.steps) {
    KeyDraws draws(key.child(kStepsLabel).child(number++));
    image::draw(step, draws, operations);
  }
  if (reader_->options().mode == Mode::raw) keep_only_moves(operations);
}

int64_t Images::extra_work_per_entry() const {
  int64_t work = reader_->decodes() ? kWorkToDecode : 0;
  for (const View& view : views_) {
    work += kWorkPerStep * std::ssize(view.steps) * view.crop.size.height * view.crop.size.width;
  }
  return work;
}

}  // namespace batchloom::image
