// Streams of bits, with the most significant bit of each byte first.
#pragma once

#include <bit>
#include <cstring>
#include <vector>

#include "batchloom/gather/image/jpeg_markers.h"

namespace batchloom::image {

// How many bytes `bits_at` may read after the one that it is asked for.
constexpr int64_t kBitsSlack = 8;

inline uint64_t big_endian(uint64_t word) {
  return std::endian::native == std::endian::little ? __builtin_bswap64(word) : word;
}

// A word whose top 57 bits or more are those from `position` on.
inline uint64_t bits_at(const uint8_t* bytes, int64_t position) {
  uint64_t word;
  std::memcpy(&word, bytes + (position >> 3), sizeof word);
  return big_endian(word) << (position & 7);
}

class BitWriter {
 public:
  // Appends the low `count` bits, 1 to 56, of `bits`, which has no others.
  void put(uint64_t bits, int64_t count) {
    reserve(count);
    put_reserved(bytes_.data(), size_, last_, bits, count);
  }

  void copy(const uint8_t* bytes, Range bits) {
    reserve(bits.size());
    uint8_t* const out = bytes_.data();
    int64_t size = size_;  // in locals, which the stores cannot change
    uint64_t last = last_;
    for (int64_t at = bits.begin; at < bits.end; at += 56) {
      const int64_t count = std::min<int64_t>(bits.end - at, 56);
      put_reserved(out, size, last, bits_at(bytes, at) >> (64 - count), count);
    }
    size_ = size;
    last_ = last;
  }

  // Fills the last byte with ones.
  Bytes finish() {
    if (const int64_t lacking = -size_ & 7) put((1U << lacking) - 1, lacking);
    return Bytes(bytes_).first(size_ / 8);
  }

 private:
  void reserve(int64_t bits) {
    const size_t needed = (size_ + bits) / 8 + 1 + kBitsSlack;
    if (needed > bytes_.size()) bytes_.resize(needed);
  }

  static void put_reserved(uint8_t* out, int64_t& size, uint64_t& last, uint64_t bits,
                           int64_t count) {
    last = last << count | bits;
    const uint64_t word = big_endian(last << (64 - count - (size & 7)));
    std::memcpy(out + (size >> 3), &word, sizeof word);
    size += count;
  }

  std::vector<uint8_t> bytes_;
  int64_t size_ = 0;   // in bits
  uint64_t last_ = 0;  // the latest bits
};

}  // namespace batchloom::image
