#pragma once

#include <span>
#include <vector>

#include "batchloom/core/pool.h"
#include "batchloom/core/selection.h"

namespace batchloom {

// One C-contiguous array of a batch.
struct Array {
  std::vector<int64_t> shape;
  std::byte* memory = nullptr;
  Buffer buffer;                                 // owns the memory, unless a framework does
  mutable std::vector<std::uint8_t> unfinished;  // by entry, for a kernel that has `finish`

  template <class T>
  T* data() const {
    return reinterpret_cast<T*>(memory);
  }
};

// Turns a selection into one or more arrays. Its methods are called from several threads at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual int64_t array_count() const { return 1; }

  // Sets the shape of each array. They have no buffers yet.
  virtual void measure(const Selection& selection, std::span<Array> arrays) const = 0;

  // Writes all that belongs to these entries of the selection, padding included. Buffers are
  // recycled, so over the whole selection every byte must be written.
  virtual void fill(const Selection& selection, Range entries,
                    std::span<const Array> arrays) const = 0;

  // Does what `fill` had to leave, on the thread that takes the batch.
  virtual void finish(const Selection&, std::span<const Array>) const {}

  // What an entry costs beyond copying it, as so many bytes of copying.
  virtual int64_t extra_work_per_entry() const { return 0; }

  // Whether its shapes are fixed by its own padding, so that it must not see a selection's.
  virtual bool pads_itself() const { return false; }

  // Whether it reads a mapped file, so that even a small batch may have to wait for a disk.
  virtual bool mapped() const { return false; }

  // Adds what it reads for the selection, so that other mapped files need not be looked at.
  virtual void add_sources(const Selection&, Sources& sources) const { sources.push_back(nullptr); }

  // Says that these rows will be wanted soon, in case they have to come from a disk.
  virtual void read_ahead(Range /*rows*/) const {}
};

}  // namespace batchloom
