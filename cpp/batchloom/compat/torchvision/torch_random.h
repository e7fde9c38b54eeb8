#pragma once

#include <array>

#include "batchloom/core/arithmetic.h"

namespace batchloom::torchvision {

// Draws as torch's CPU generator does, which is the Mersenne Twister of Matsumoto and Nishimura
// (1998). The fields lie as at the start of `Generator.get_state()`, which checkpoints have frozen.
class TorchRandom {
 public:
  // As `torch.randint(0, count)`, for a count below 2^28.
  int64_t below(int64_t count) { return word() % count; }

  // As `torch.rand(1)`.
  float fraction() { return static_cast<float>(word() & 0xFFFFFF) * 0x1p-24F; }

  bool valid() const { return left_ > 0 && next_ <= kWords && next_ + left_ <= kWords + 1; }

 private:
  static constexpr uint64_t kWords = 624;

  uint32_t word() {
    if (--left_ == 0) twist();
    auto bits = static_cast<uint32_t>(words_[next_++]);
    bits ^= bits >> 11;
    bits ^= (bits << 7) & 0x9D2C5680;
    bits ^= (bits << 15) & 0xEFC60000;
    return bits ^ (bits >> 18);
  }

  void twist() {
    for (uint64_t i = 0; i < kWords; ++i) {
      const uint64_t joined = (words_[i] & 0x80000000) | (words_[(i + 1) % kWords] & 0x7FFFFFFF);
      words_[i] = words_[(i + 397) % kWords] ^ (joined >> 1) ^ ((joined & 1) * 0x9908B0DF);
    }
    left_ = kWords;
    next_ = 0;
  }

  [[maybe_unused]] uint64_t seed_ = 0;
  std::int32_t left_ = 1;  // one more than the words before the next twist
  [[maybe_unused]] std::int32_t seeded_ = 1;
  uint64_t next_ = 0;
  std::array<uint64_t, kWords> words_{};
};

}  // namespace batchloom::torchvision
