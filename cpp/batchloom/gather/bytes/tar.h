#pragma once

#include "batchloom/gather/bytes/source.h"

namespace batchloom {

// Members of one uncompressed tar. It is read and not mapped, so that cutting it short is an error
// and not a signal, and it is not kept open, so that there may be any number.
class TarBytes final : public ByteSource {
 public:
  struct Member {
    int64_t start;
    int64_t size;
    int64_t digest;  // of the header before it, which shows whether it is still the same member
  };

  TarBytes(std::string path, std::span<const int64_t> members)  // three numbers for each
      : path_(std::move(path)), members_(members) {}

  int64_t size() const override { return std::ssize(members_) / 3; }
  Encoded read(int64_t row, Bytes signature) const override;
  std::string name(int64_t row) const override;

  static int64_t digest(Bytes header);

 private:
  Member member(int64_t row) const {
    return {members_[3 * row], members_[3 * row + 1], members_[3 * row + 2]};
  }

  std::string path_;
  std::span<const int64_t> members_;
};

}  // namespace batchloom
