#pragma once

#include <algorithm>
#include <variant>
#include <vector>

#include "batchloom/gather/bytes/file.h"

namespace batchloom {

// Paths of files, and borrowed bytes.
class ListedBytes final : public ByteSource {
 public:
  using Item = std::variant<std::string, Bytes>;

  explicit ListedBytes(std::vector<Item> items) : items_(std::move(items)) {}

  int64_t size() const override { return std::ssize(items_); }

  Encoded read(int64_t row, Bytes signature) const override {
    if (const auto* bytes = std::get_if<Bytes>(&items_[row])) return {*bytes};
    Encoded encoded{.bytes = {}, .path = &std::get<std::string>(items_[row])};
    InputFile file(*encoded.path);
    std::vector<std::uint8_t> start(signature.size());
    if (file.read(0, start) && std::ranges::equal(start, signature)) {
      file.read(0, file.size(), encoded);
    }
    return encoded;
  }

  std::string name(int64_t row) const override {
    const auto* path = std::get_if<std::string>(&items_[row]);
    return path ? *path : std::string();
  }

 private:
  std::vector<Item> items_;
};

}  // namespace batchloom
