#include "batchloom/gather/image/geometry.h"

#include <optional>

#include "batchloom/gather/image/resize.h"

namespace batchloom::image {

Transform::Transform(const Geometry& geometry, Size image, Sample sample)
    : geometry_(geometry),
      visible_(geometry.window.within(geometry.resized)),
      rows_(geometry.source.height, geometry.resized.height, visible_.rows(),
            geometry.interpolation, sample),
      columns_(geometry.source.width, geometry.resized.width, visible_.columns(),
               geometry.interpolation, sample),
      wanted_(Box::of(rows_.source(), columns_.source())) {
  wanted_.top += geometry.source.top;
  wanted_.left += geometry.source.left;
  region_ = wanted_.within(image);
}

void Transform::write(const Pixels& pixels, const PixelWriter& writer, std::byte* out) const {
  const Box window = geometry_.window.relative_to(visible_);
  if (region_.empty() || (rows_.identity() && columns_.identity())) {
    return writer.write(pixels, window.relative_to(region_.relative_to(wanted_)), geometry_.flipped,
                        out);
  }
  std::optional<Image> image;
  const auto latest = [&] { return image ? image->pixels() : pixels; };
  if (region_ != wanted_ || !pixels.packed()) image = copy_of(pixels, wanted_.relative_to(region_));
  for (const bool vertical : {geometry_.vertical_first, !geometry_.vertical_first}) {
    if (vertical && !rows_.identity()) image = resize_vertically(latest(), rows_);
    if (!vertical && !columns_.identity()) image = resize_horizontally(latest(), columns_);
  }
  writer.write(latest(), window, geometry_.flipped, out);
}

}  // namespace batchloom::image
