#include "batchloom/gather/image/painter.h"

#include "batchloom/gather/image/resize.h"
#include "batchloom/gather/image/warp_planes.h"

namespace batchloom::image {
namespace {

Image applied(const Effect& effect, const Pixels& pixels) {
  const bool colours =
      pixels.sample == Sample::uint8 && (pixels.channels == 1 || pixels.channels == 3);
  const Warp* warp = std::get_if<Warp>(&effect);
  return warp && !colours ? warp_planes(*warp, pixels) : apply_effect(effect, pixels);
}

}  // namespace

Box Painter::plan(const Operations& operations, Sample sample) {
  operations_ = operations.list();
  stage_count_ = 0;
  begin_stage(operations.source());
  for (const Operation& operation : operations_) {
    std::visit([this](const auto& each) { add(each); }, operation);
  }

  // From the end, since what one stage reads is all that the one before must make.
  Box region = last().arrangement.narrow_source();
  for (int64_t number = stage_count_ - 2; number >= 0; --number) {
    Stage& stage = stages_[number];
    stage.narrow(region, sample);
    region = stage.arrangement.narrow_source();
  }
  return region;
}

void Painter::begin_stage(Size size) {
  if (++stage_count_ > std::ssize(stages_)) stages_.emplace_back();
  last().arrangement.reset(size);
  last().effect = nullptr;
  last().resize = nullptr;
}

void Painter::add(const Resize& resize) {
  last().resize = &resize;
  begin_stage(resize.size);
}

void Painter::add(const Effect& effect) {
  last().effect = &effect;
  begin_stage(size_after(effect, last().arrangement.size()));
}

void Painter::Stage::narrow(Box wanted, Sample sample) {
  shown = wanted;
  if (effect && !pointwise(*effect)) return;
  shown = Box::all_of(wanted.size());
  if (effect) return arrangement.add(Crop{wanted});
  const Size from = arrangement.size();
  const auto& [to, filter] = *resize;
  vertical_first = filter.vertical_first(from, to);
  const Taps& rows =
      row_taps.emplace(from.height, to.height, wanted.rows(), filter.interpolation, sample);
  const Taps& columns =
      column_taps.emplace(from.width, to.width, wanted.columns(), filter.interpolation, sample);
  arrangement.add(Crop{Box::of(rows.source(), columns.source())});
}

void Painter::paint(Pixels pixels, const Canvas& canvas) const {
  std::optional<Image> latest;
  const auto replace = [&](Image next) { pixels = latest.emplace(std::move(next)).pixels(); };
  for (const Stage& stage : std::span(stages_).first(stage_count_ - 1)) {
    if (!stage.arrangement.is_identity() || !pixels.packed()) {
      replace(stage.arrangement.result(pixels));
    }
    if (stage.effect) replace(applied(*stage.effect, pixels));
    for (const bool vertical : {stage.vertical_first, !stage.vertical_first}) {
      const auto& taps = vertical ? stage.row_taps : stage.column_taps;
      if (!stage.resize || !taps || taps->identity()) continue;
      replace(vertical ? resize_vertically(pixels, *taps) : resize_horizontally(pixels, *taps));
    }
    pixels = pixels.part(stage.shown);
  }
  canvas.write(pixels, stages_[stage_count_ - 1].arrangement);
  for (const Operation& operation : operations_) {
    if (const auto* erase = std::get_if<Erase>(&operation)) canvas.erase(*erase);
  }
}

}  // namespace batchloom::image
