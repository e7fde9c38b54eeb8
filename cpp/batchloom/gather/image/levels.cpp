#include "batchloom/gather/image/levels.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <sstream>

#include "batchloom/gather/copy/half_floats.h"
#include "batchloom/gather/image/image_error.h"

namespace batchloom::image {
namespace {

template <class T>
void store(T value, std::byte* out) {
  std::memcpy(out, &value, sizeof value);
}

template <class T>
void store_exactly(double sample, std::byte* out) {
  const double end = std::ldexp(1.0, std::numeric_limits<T>::digits);
  if (sample >= (std::is_signed_v<T> ? -end : 0) && sample < end && sample == std::trunc(sample)) {
    return store(static_cast<T>(sample), out);
  }
  std::ostringstream message;
  message.precision(10);
  message << "it holds the value " << sample << ", which the column's dtype cannot; use dtype='"
          << (sample == std::trunc(sample) && std::abs(sample) < 0x1p31 ? "int32" : "float32")
          << "'";
  throw ImageError(message.str());
}

}  // namespace

int64_t Levels::item_bytes() const {
  constexpr int64_t kBytes[] = {1, 2, 4, 8, 2, 2, 4};
  return kBytes[static_cast<int>(element)];
}

void Levels::write(double sample, int64_t channel, std::byte* out) const {
  const float real =
      normalise(static_cast<float>(sample), white, means[channel], deviations[channel]);
  switch (element) {
    case Element::uint8:
      return store_exactly<std::uint8_t>(sample, out);
    case Element::uint16:
      return store_exactly<std::uint16_t>(sample, out);
    case Element::int32:
      return store_exactly<std::int32_t>(sample, out);
    case Element::int64:
      return store_exactly<int64_t>(sample, out);
    case Element::float16:
      return store(Float16::narrow(real), out);
    case Element::bfloat16:
      return store(BFloat16::narrow(real), out);
    case Element::float32:
      return store(real, out);
  }
}

}  // namespace batchloom::image
