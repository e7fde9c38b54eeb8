// The loops of a `Conversion`. Each is compiled for every instruction set, so they are kept few:
// the half types convert only to and from float, and an integer's new sign is left to its bounds.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>

#include "batchloom/gather/copy/conversion.h"
#include "batchloom/gather/copy/half_floats.h"

namespace batchloom::loops {

using Bounds = Conversion::Bounds;

// NumPy lets any byte stand for a bool, and C++ does not.
enum class Bool : std::uint8_t {};

template <class T>
BATCHLOOM_INLINE inline auto load(const std::byte* from) {
  std::conditional_t<std::is_same_v<T, Bool>, std::uint8_t, T> value;
  std::memcpy(&value, from, sizeof(T));
  return std::is_same_v<T, Bool> ? std::min<decltype(value)>(value, 1) : value;
}

// Stores convert(value, flags) for each value, and returns the flags.
template <class From, class Flags = uint32_t, class Convert>
Flags transform(const std::byte* from, std::byte* to, int64_t count, Convert convert) {
  Flags result = 0;
  vectorised([=, &result](auto) BATCHLOOM_INLINE {
    // Copies that no store can alias.
    const std::byte* const source = from;
    std::byte* const out = to;
    const int64_t size = count;
    const Convert own = convert;
    Flags flags = 0;
    BATCHLOOM_NO_OVERLAP
    for (int64_t i = 0; i < size; ++i) {
      const auto value = own(load<From>(source + i * sizeof(From)), flags);
      std::memcpy(out + i * sizeof(value), &value, sizeof(value));
    }
    result = flags;
  });
  return result;
}

template <size_t kBytes>
bool copy(const std::byte* from, std::byte* to, int64_t count, Bounds) {
  std::memcpy(to, from, count * kBytes);
  return true;
}

template <class From, class To>
bool cast(const std::byte* from, std::byte* to, int64_t count, Bounds) {
  transform<From>(from, to, count,
                  [](auto value, auto&) BATCHLOOM_INLINE { return static_cast<To>(value); });
  return true;
}

template <class From>
bool to_bool(const std::byte* from, std::byte* to, int64_t count, Bounds) {
  transform<From>(from, to, count, [](auto value, auto&) BATCHLOOM_INLINE {
    return static_cast<std::uint8_t>(value != 0);
  });
  return true;
}

template <class From, class Word>
bool integer_to_integer(const std::byte* from, std::byte* to, int64_t count, Bounds bounds) {
  using Flags = std::make_unsigned_t<From>;
  const auto offset = static_cast<Flags>(bounds.offset);
  const Flags seen =
      transform<From, Flags>(from, to, count, [offset](From value, Flags& flags) BATCHLOOM_INLINE {
        flags |= static_cast<Flags>(static_cast<Flags>(value) + offset);
        return static_cast<Word>(value);
      });
  return (seen & bounds.excess) == 0;
}

template <class From, class To>
bool float_to_integer(const std::byte* from, std::byte* to, int64_t count, Bounds) {
  using Word = std::conditional_t<sizeof(From) == 4, uint32_t, uint64_t>;
  // Both are 0 or a power of two, and so exact.
  constexpr auto kLeast = static_cast<From>(std::numeric_limits<To>::min());
  constexpr To kHalfEnd = std::numeric_limits<To>::max() / 2 + 1;
  constexpr auto kEnd = static_cast<From>(kHalfEnd) * 2;
  const auto convert = [](From value, Word& flags) BATCHLOOM_INLINE {
    // Far from zero, kLeast - 1 rounds to kLeast.
    const bool fits = (kLeast - 1 < kLeast ? value > kLeast - 1 : value >= kLeast) & (value < kEnd);
    flags |= static_cast<Word>(!fits);
    return static_cast<To>(std::bit_cast<From>(blend(fits, std::bit_cast<Word>(value), Word{0})));
  };
  return transform<From, Word>(from, to, count, convert) == 0;
}

template <class Half>
bool widen(const std::byte* from, std::byte* to, int64_t count, Bounds) {
  transform<std::uint16_t>(from, to, count,
                           [](auto half, auto&) BATCHLOOM_INLINE { return Half::widen(half); });
  return true;
}

template <class Half>
bool narrow(const std::byte* from, std::byte* to, int64_t count, Bounds) {
  transform<float>(from, to, count,
                   [](float value, auto&) BATCHLOOM_INLINE { return Half::narrow(value); });
  return true;
}

}  // namespace batchloom::loops
