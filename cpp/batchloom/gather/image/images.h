#pragma once

#include "batchloom/gather/image/crop.h"
#include "batchloom/gather/image/painter.h"
#include "batchloom/gather/image/reader.h"
#include "batchloom/gather/image/steps.h"
#include "batchloom/gather/kernel.h"

namespace batchloom::image {

// One way to see each image.
struct View {
  CropOptions crop;
  Steps steps;  // which follow the crop
  Palette palette;
  bool channels_last = false;
  uint64_t stream = 0;      // views with the same one draw alike
  bool has_matrix = false;  // a second array, of each image's `placement` as 3 by 3 floats

  int64_t bytes() const {
    return crop.size.height * crop.size.width * palette.channels() * palette.item_bytes();
  }
};

// The kernel of the `Images` column. It decodes an image once for all its views. Raw values are no
// colours, so of the steps they get only what moves pixels.
class Images final : public Kernel {
 public:
  Images(std::shared_ptr<const Reader> reader, std::vector<View> views)
      : reader_(std::move(reader)), views_(std::move(views)) {}

  int64_t array_count() const override;
  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  void finish(const Selection& selection, std::span<const Array> arrays) const override;
  int64_t extra_work_per_entry() const override;
  bool mapped() const override { return reader_->mapped(); }
  void read_ahead(Range rows) const override { reader_->read_ahead(rows); }

 private:
  // The working memory of one view.
  struct Easel {
    Operations operations;
    Painter painter;
    Box region;
  };

  struct Job {
    const Selection& selection;
    std::span<const Array> arrays;
    std::vector<Easel> easels;
  };

  // Returns false if the picture needs the general decoder.
  bool paint(Picture& picture, int64_t entry, Job& job) const;
  void draw(const View& view, Key key, Operations& operations) const;

  std::shared_ptr<const Reader> reader_;
  std::vector<View> views_;
};

}  // namespace batchloom::image
