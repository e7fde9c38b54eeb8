// A batch whose images take their draws from one generator, in turn, as in a DataLoader. It is no
// `Kernel`, since each image's draws begin where those of the one before have ended.
#pragma once

#include "batchloom/gather/image/operations.h"
#include "batchloom/gather/image/palette.h"
#include "batchloom/gather/image/reader.h"
#include "batchloom/gather/kernel.h"

namespace batchloom::image {

// Says what happens to each entry of such a batch. Only the batch's own thread asks it.
class TurnDrawer {
 public:
  virtual ~TurnDrawer() = default;

  // Adds to operations that are empty, but know the image's size.
  virtual void draw(int64_t entry, Operations& operations) = 0;

  // All agree in their channels and the size of their items.
  virtual const Palette& palette(int64_t entry) const = 0;

  // `rewind` puts the generator back to where it was at the latest `mark`.
  virtual void mark() = 0;
  virtual void rewind() = 0;
};

// Stacks the reader's `rows`, channels first. Files are decoded on up to so many threads, but any
// error, and the generator's state after it, are those of doing one image at a time. Images that
// come out in different sizes are an error only at the end, as in torch.
Array paint_batch(const Reader& reader, std::span<const int64_t> rows, TurnDrawer& drawer,
                  Pool& pool, int64_t threads);

}  // namespace batchloom::image
