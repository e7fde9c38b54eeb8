// Where the bytes of encoded images come from.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "batchloom/core/array_view.h"
#include "batchloom/gather/copy/offsets.h"
#include "batchloom/gather/image/pixels.h"

namespace batchloom::image {

using Bytes = std::span<const uint8_t>;

// One image.
struct Encoded {
  Bytes bytes;
  Bytes index{};  // of a saved JPEG: see jpeg_index.h
  // Of a whole file. Unless that is a JPEG which can be read, there are no bytes.
  const std::string* path = nullptr;
  std::unique_ptr<uint8_t[]> memory{};  // unless the bytes are borrowed
};

class EncodedImages {
 public:
  virtual ~EncodedImages() = default;

  virtual int64_t size() const = 0;

  // Throws ImageError or DataError.
  virtual Encoded read(int64_t row) const = 0;

  // For errors. Empty if the image has no name of its own.
  virtual std::string name(int64_t /*row*/) const { return {}; }

  virtual void read_ahead(Range /*rows*/) const {}
};

// Paths of files, and borrowed bytes.
class ListedImages final : public EncodedImages {
 public:
  using Item = std::variant<std::string, Bytes>;

  explicit ListedImages(std::vector<Item> items) : items_(std::move(items)) {}

  int64_t size() const override { return std::ssize(items_); }
  Encoded read(int64_t row) const override;
  std::string name(int64_t row) const override;

 private:
  std::vector<Item> items_;
};

// Borrowed bytes that lie end to end, as do their indexes if they have any.
class JoinedImages final : public EncodedImages {
 public:
  struct Strings {
    ArrayView bytes;  // contiguous
    std::shared_ptr<const Offsets> offsets;
  };

  JoinedImages(int64_t size, Strings images, std::optional<Strings> indexes)
      : size_(size), images_(std::move(images)), indexes_(std::move(indexes)) {}

  int64_t size() const override { return size_; }
  Encoded read(int64_t row) const override;
  void read_ahead(Range rows) const override;

 private:
  int64_t size_;
  Strings images_;
  std::optional<Strings> indexes_;
};

// Members of one uncompressed tar. It is read and not mapped, so that cutting it short is an error
// and not a signal, and it is not kept open, so that there may be any number.
class TarImages final : public EncodedImages {
 public:
  struct Member {
    int64_t start;
    int64_t size;
    int64_t digest;  // of the header before it, which shows whether it is still the same member
  };

  TarImages(std::string path, std::span<const int64_t> members)  // three numbers for each
      : path_(std::move(path)), members_(members) {}

  int64_t size() const override { return std::ssize(members_) / 3; }
  Encoded read(int64_t row) const override;
  std::string name(int64_t row) const override;

  static int64_t digest(Bytes header);

 private:
  Member member(int64_t row) const {
    return {members_[3 * row], members_[3 * row + 1], members_[3 * row + 2]};
  }

  std::string path_;
  std::span<const int64_t> members_;
};

inline bool starts_as_jpeg(Bytes bytes) {
  return bytes.size() >= 2 && bytes[0] == 0xFF && bytes[1] == 0xD8;
}

}  // namespace batchloom::image
