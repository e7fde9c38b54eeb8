#include "batchloom/compat/torchvision/painter.h"

#include "batchloom/gather/image/resize.h"

namespace batchloom::torchvision {

using image::Image;
using image::Pixels;

void Painter::plan(Size source, std::span<const Move> moves) {
  stage_count_ = 0;
  begin_stage(source);
  for (const Move& move : moves) std::visit([this](const auto& each) { apply(each); }, move);

  // From the end, since what one stage reads is all that the one before must make.
  const auto resize_only = [](Range wanted, int64_t length, const Resize& resize, Axis& axis,
                              std::optional<image::Taps>& taps) {
    taps.emplace(axis.size(), length, wanted, resize.filter.interpolation, image::Sample::uint8);
    axis.crop(taps->source().begin, taps->source().size());
  };
  for (int64_t number = stage_count_ - 1; number >= 0; --number) {
    Stage& stage = stages_[number];
    if (const Resize& resize = stage.resize; number < stage_count_ - 1) {
      resize_only(region_.rows(), resize.size.height, resize, stage.rows, stage.row_taps);
      resize_only(region_.columns(), resize.size.width, resize, stage.columns, stage.column_taps);
    }
    region_ = image::Box::of(stage.rows.narrow_source(), stage.columns.narrow_source());
  }
}

void Painter::begin_stage(Size size) {
  if (++stage_count_ > std::ssize(stages_)) stages_.emplace_back();
  last().rows.reset(size.height);
  last().columns.reset(size.width);
}

void Painter::apply(const Pad& move) {
  last().rows.pad(move.top, move.bottom, move.mode, move.fill);
  last().columns.pad(move.left, move.right, move.mode, move.fill);
}

void Painter::apply(const Crop& move) {
  last().rows.crop(move.top, move.size.height);
  last().columns.crop(move.left, move.size.width);
}

void Painter::apply(const Flip& move) { (move.vertical ? last().rows : last().columns).flip(); }

void Painter::apply(const Resize& move) {
  Stage& stage = last();
  stage.resize = move;
  stage.vertical_first =
      move.filter.vertical_first({stage.rows.size(), stage.columns.size()}, move.size);
  begin_stage(move.size);
}

void Painter::paint(Pixels pixels, const Palette& palette, std::byte* out) {
  std::optional<Image> latest;
  const auto replace = [&](Image next) {
    latest = std::move(next);
    pixels = latest->pixels();
  };
  for (const Stage& stage : std::span(stages_).first(stage_count_ - 1)) {
    if (!pixels.packed() || !stage.rows.is_identity() || !stage.columns.is_identity()) {
      replace(rearranged(pixels, stage, palette));
    }
    for (const bool vertical : {stage.vertical_first, !stage.vertical_first}) {
      const image::Taps& taps = vertical ? *stage.row_taps : *stage.column_taps;
      if (taps.identity()) continue;
      replace(vertical ? resize_vertically(pixels, taps) : resize_horizontally(pixels, taps));
    }
  }
  find_runs(last().columns);
  const Axis& rows = last().rows;
  switch (palette.item_bytes) {
    case 1:
      return write(pixels, rows, palette, reinterpret_cast<std::uint8_t*>(out));
    case 2:
      return write(pixels, rows, palette, reinterpret_cast<std::uint16_t*>(out));
    case 4:
      return write(pixels, rows, palette, reinterpret_cast<uint32_t*>(out));
    default:
      return write(pixels, rows, palette, reinterpret_cast<uint64_t*>(out));
  }
}

Image Painter::rearranged(const Pixels& pixels, const Stage& stage, const Palette& palette) {
  const int64_t channels = pixels.channels;
  Image result({stage.rows.size(), stage.columns.size()}, channels);
  for (int64_t y = 0; y < stage.rows.size(); ++y) {
    std::uint8_t* out = result.row(y);
    const int64_t row = stage.rows[y];
    for (int64_t x = 0; x < stage.columns.size(); ++x) {
      const int64_t column = stage.columns[x];
      const int64_t fill = std::min(row, column);
      const std::uint8_t* in =
          fill < 0 ? &palette.plain_fills[~fill * channels] : pixels.at(row, column);
      const int64_t stride = fill < 0 ? 1 : pixels.channel_stride;
      for (int64_t channel = 0; channel < channels; ++channel) *out++ = in[channel * stride];
    }
  }
  return result;
}

void Painter::find_runs(const Axis& columns) {
  runs_.clear();
  for (int64_t column = 0; column < columns.size(); column += runs_.back().length) {
    Run run{1, columns[column], 0};
    if (run.first >= 0 && column + 1 < columns.size()) run.step = columns[column + 1] - run.first;
    for (; column + run.length < columns.size(); ++run.length) {
      const int64_t next = columns[column + run.length];
      if (next != run.first + run.length * run.step || (next < 0) != (run.first < 0)) break;
    }
    runs_.push_back(run);
  }
}

template <class Item>
void Painter::write(const Pixels& pixels, const Axis& rows, const Palette& palette,
                    Item* out) const {
  for (int64_t channel = 0; channel < palette.channels; ++channel) {
    const Item* items =
        reinterpret_cast<const Item*>(palette.items.data()) + channel * palette.length;
    for (int64_t y = 0; y < rows.size(); ++y) {
      const int64_t row = rows[y];
      for (const auto [length, first, step] : runs_) {
        if (const int64_t fill = std::min(row, first); fill < 0) {
          std::fill_n(out, length, items[Palette::kLevels + ~fill]);
        } else {
          const std::uint8_t* in = pixels.at(row, first) + channel * pixels.channel_stride;
          const int64_t stride = step * pixels.column_stride;
#pragma GCC unroll 4
          for (int64_t i = 0; i < length; ++i) out[i] = items[in[i * stride]];
        }
        out += length;
      }
    }
  }
}

}  // namespace batchloom::torchvision
