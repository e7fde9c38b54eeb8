#pragma once

#include "batchloom/gather/image/crop.h"
#include "batchloom/gather/image/reader.h"
#include "batchloom/gather/kernel.h"

namespace batchloom::image {

// Crops of one size, wherever a subclass puts them.
class ImageKernel : public Kernel {
 public:
  ImageKernel(std::shared_ptr<const Reader> reader, PixelWriter writer)
      : reader_(std::move(reader)), writer_(std::move(writer)) {}

  void measure(const Selection& selection, std::span<Array> arrays) const override;
  void fill(const Selection& selection, Range entries,
            std::span<const Array> arrays) const override;
  void finish(const Selection& selection, std::span<const Array> arrays) const override;
  int64_t extra_work_per_entry() const override;
  bool mapped() const override { return reader_->mapped(); }
  void read_ahead(Range rows) const override { reader_->read_ahead(rows); }

 protected:
  // For an entry whose image has this size. It is asked from any thread, and maybe more than once.
  virtual Geometry geometry(const Selection& selection, int64_t entry, Size size) const = 0;

 private:
  bool write(const Selection& selection, int64_t entry, Stage stage, const Array& array) const;

  std::shared_ptr<const Reader> reader_;
  PixelWriter writer_;
};

// The kernel of the `Images` column.
class Images final : public ImageKernel {
 public:
  // Kernels with the same `view` draw alike.
  Images(std::shared_ptr<const Reader> reader, PixelWriter writer, CropOptions options,
         uint64_t view)
      : ImageKernel(std::move(reader), std::move(writer)), options_(options), view_(view) {}

 private:
  Geometry geometry(const Selection& selection, int64_t entry, Size size) const override {
    return draw_geometry(options_, size, selection.key_of(entry, view_));
  }

  CropOptions options_;
  uint64_t view_;
};

}  // namespace batchloom::image
