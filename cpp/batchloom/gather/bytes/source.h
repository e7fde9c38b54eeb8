// Where the bytes of encoded rows, such as images, come from.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

using Bytes = std::span<const std::uint8_t>;

// The bytes of one row.
struct Encoded {
  Bytes bytes;
  Bytes index{};  // of places where decoding can start, if one was saved with the row
  // Of a whole file. There are no bytes if it cannot be read, or lacks the signature.
  const std::string* path = nullptr;
  std::unique_ptr<std::uint8_t[]> memory{};  // unless the bytes are borrowed
};

// Safe to use from several threads.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual int64_t size() const = 0;

  // A whole file is read only if it begins with `signature`, since the caller passes the path of
  // any other on. Throws DataError.
  virtual Encoded read(int64_t row, Bytes signature) const = 0;

  // A row's name, for errors. Empty if it has none of its own.
  virtual std::string name(int64_t /*row*/) const { return {}; }

  virtual void read_ahead(Range /*rows*/) const {}
};

}  // namespace batchloom
