#include "batchloom/gather/copy/conversion.h"

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "batchloom/gather/copy/conversion_loops.h"

namespace batchloom {
namespace {

using enum NumberType::Kind;
using Loop = Conversion::Loop;

constexpr NumberType kTypes[] = {
    {"float32", floating, 4},     {"float64", floating, 8},
    {"float16", floating, 2},     {"bfloat16", brain_floating, 2},
    {"int8", signed_integer, 1},  {"uint8", unsigned_integer, 1},
    {"int16", signed_integer, 2}, {"uint16", unsigned_integer, 2},
    {"int32", signed_integer, 4}, {"uint32", unsigned_integer, 4},
    {"int64", signed_integer, 8}, {"uint64", unsigned_integer, 8},
    {"bool", boolean, 1},
};
constexpr const NumberType& kFloat32 = kTypes[0];

bool is_integer(const NumberType& type) {
  return type.kind == signed_integer || type.kind == unsigned_integer;
}

bool is_half(const NumberType& type) { return type.bytes == 2 && !is_integer(type); }

// Calls visit with a value of the type, which is not a half.
template <class Visit>
auto with_type(const NumberType& type, const Visit& visit) {
  const bool is_signed = type.kind == signed_integer;
  if (type.kind == boolean) return visit(loops::Bool{});
  if (type.kind == floating) return type.bytes == 4 ? visit(float{}) : visit(double{});
  if (type.bytes == 1) return is_signed ? visit(std::int8_t{}) : visit(std::uint8_t{});
  if (type.bytes == 2) return is_signed ? visit(std::int16_t{}) : visit(std::uint16_t{});
  if (type.bytes == 4) return is_signed ? visit(std::int32_t{}) : visit(uint32_t{});
  return is_signed ? visit(int64_t{}) : visit(uint64_t{});
}

template <class From, class To>
Loop loop_between() {
  if constexpr (std::is_same_v<From, To>) {
    return loops::copy<sizeof(To)>;
  } else if constexpr (std::is_same_v<To, loops::Bool> && std::is_integral_v<From>) {
    return loops::to_bool<std::make_unsigned_t<From>>;
  } else if constexpr (std::is_same_v<To, loops::Bool>) {
    return loops::to_bool<From>;
  } else if constexpr (std::is_floating_point_v<To>) {
    return loops::cast<From, To>;
  } else if constexpr (std::is_floating_point_v<From>) {
    return loops::float_to_integer<From, To>;
  } else if constexpr (std::is_same_v<From, loops::Bool>) {
    return loops::cast<From, std::make_unsigned_t<To>>;
  } else if constexpr (sizeof(To) <= sizeof(From)) {
    return loops::integer_to_integer<std::make_unsigned_t<From>, std::make_unsigned_t<To>>;
  } else {
    return loops::integer_to_integer<From, std::make_unsigned_t<To>>;
  }
}

// If one type is a half, the other is the same or float32.
Loop loop_between(const NumberType& from, const NumberType& to) {
  if (is_half(from) && is_half(to)) return loops::copy<2>;
  if (is_half(from)) return from.kind == floating ? loops::widen<Float16> : loops::widen<BFloat16>;
  if (is_half(to)) return to.kind == floating ? loops::narrow<Float16> : loops::narrow<BFloat16>;
  return with_type(from, [&]<class From>(From) {
    return with_type(to, []<class To>(To) { return loop_between<From, To>(); });
  });
}

// The integers that both types hold are a power of two in number.
Conversion::Bounds shared_range(const NumberType& from, const NumberType& to) {
  const auto digits = [](const NumberType& type) {
    return 8 * type.bytes - (type.kind == signed_integer);
  };
  const int64_t shared = std::min(digits(from), digits(to));
  const bool negatives = from.kind == signed_integer && to.kind == signed_integer;
  return {negatives ? uint64_t{1} << shared : 0,
          static_cast<uint64_t>(~uint128_t{0} << (shared + negatives))};
}

std::string as_text(const NumberType& type, const std::byte* number) {
  const auto as = [&]<class T>(T value, std::string_view name) {
    Conversion(type, NumberType::named(name))
        .apply(number, reinterpret_cast<std::byte*>(&value), 1);
    return value;
  };
  if (type.kind == signed_integer) return std::to_string(as(int64_t{}, "int64"));
  if (type.kind == unsigned_integer) return std::to_string(as(uint64_t{}, "uint64"));
  char text[32];
  std::snprintf(text, sizeof(text), "%.*g", type.bytes == 8 ? 17 : 9, as(double{}, "float64"));
  return text;
}

}  // namespace

const NumberType& NumberType::named(std::string_view name) {
  const NumberType* type = std::ranges::find(kTypes, name, &NumberType::name);
  if (type == std::end(kTypes)) throw std::invalid_argument("cannot cast " + std::string(name));
  return *type;
}

Conversion::Conversion(const NumberType& from, const NumberType& to) : from_(&from), to_(&to) {
  const bool direct = from_ == to_ || from_ == &kFloat32 || to_ == &kFloat32;
  if (direct || (!is_half(from) && !is_half(to))) {
    first_ = loop_between(from, to);
  } else {
    first_ = loop_between(from, kFloat32);
    second_ = loop_between(kFloat32, to);
  }
  if (is_integer(from) && is_integer(to)) bounds_ = shared_range(from, to);
}

bool Conversion::through_floats(const std::byte* from, std::byte* to, int64_t count) const {
  constexpr int64_t kAtOnce = 1024;
  alignas(64) std::byte floats[kAtOnce * sizeof(float)];
  for (int64_t done = 0; done < count; done += kAtOnce) {
    const int64_t size = std::min(kAtOnce, count - done);
    first_(from + done * from_->bytes, floats, size, bounds_);
    if (!second_(floats, to + done * to_->bytes, size, bounds_)) return false;
  }
  return true;
}

std::optional<Misfit> Conversion::first_misfit(const std::byte* from, std::byte* to,
                                               int64_t count) const {
  for (int64_t i = 0; i < count; ++i) {
    const std::byte* number = from + i * from_->bytes;
    if (!all_fit(number, to + i * to_->bytes, 1)) return Misfit{i, as_text(*from_, number)};
  }
  return std::nullopt;  // the caller has changed the value since
}

}  // namespace batchloom
