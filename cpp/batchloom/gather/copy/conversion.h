#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "batchloom/core/arithmetic.h"

namespace batchloom {

struct NumberType {
  enum class Kind { boolean, signed_integer, unsigned_integer, floating, brain_floating };

  std::string_view name;  // as NumPy and torch have it
  Kind kind;
  int64_t bytes;

  static const NumberType& named(std::string_view name);
};

// A value that its new integer type cannot hold.
struct Misfit {
  int64_t index;
  std::string value;
};

// Turns numbers of one type into another, as torch's `Tensor.to` does: a float loses its fraction
// to become an integer, and whatever becomes float16 or bfloat16 is rounded to float32 first. A NaN
// stays one, with other bits than torch's, which vary with the tensor's size.
class Conversion {
 public:
  Conversion(const NumberType& from, const NumberType& to);

  const NumberType& from() const { return *from_; }
  const NumberType& to() const { return *to_; }

  // Converts consecutive numbers in native byte order, which need not be aligned.
  std::optional<Misfit> apply(const std::byte* from, std::byte* to, int64_t count) const {
    if (all_fit(from, to, count)) [[likely]] {
      return std::nullopt;
    }
    return first_misfit(from, to, count);
  }

  bool operator==(const Conversion&) const = default;

  // An integer fits if, after `offset` is added, it has none of the `excess` bits.
  struct Bounds {
    uint64_t offset = 0;
    uint64_t excess = 0;

    bool operator==(const Bounds&) const = default;
  };
  using Loop = bool (*)(const std::byte* from, std::byte* to, int64_t count, Bounds bounds);

 private:
  bool all_fit(const std::byte* from, std::byte* to, int64_t count) const {
    return second_ ? through_floats(from, to, count) : first_(from, to, count, bounds_);
  }
  bool through_floats(const std::byte* from, std::byte* to, int64_t count) const;
  std::optional<Misfit> first_misfit(const std::byte* from, std::byte* to, int64_t count) const;

  const NumberType* from_;
  const NumberType* to_;
  Bounds bounds_;
  Loop first_;
  Loop second_ = nullptr;  // if there is one, `first_` gives it float32
};

}  // namespace batchloom
