#include "batchloom/gather/image/palette.h"

#include <array>
#include <bit>
#include <cstring>

#include "batchloom/gather/image/image_error.h"

namespace batchloom::image {
namespace {

// How far, in steps of float32, a mean or a deviation may be from what the items suggest.
constexpr std::array kSteps{0, 1, -1, 2, -2, 3, -3, 4, -4};

float stepped(double value, int steps) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) + steps);
}

template <class Item>
void look_up_items(const uint8_t* __restrict levels, int64_t end, int64_t step,
                   const std::byte* __restrict items, std::byte* __restrict out) {
#pragma GCC unroll 8
  for (int64_t at = 0; at < end; at += step) {
    std::memcpy(out + at * sizeof(Item), items + levels[at] * sizeof(Item), sizeof(Item));
  }
}

}  // namespace

Palette::Palette(Levels levels)
    : channels_(std::ssize(levels.means)),
      item_bytes_(levels.item_bytes()),
      length_(kLevels + 1),
      items_(channels_ * length_ * item_bytes_),
      levels_(std::move(levels)) {
  for (int64_t channel = 0; channel < channels_; ++channel) {
    for (int level = 0; level < kLevels; ++level) {
      levels_->write(level, channel, &items_[(channel * length_ + level) * item_bytes_]);
    }
  }
  find_shortcuts();
}

Palette::Palette(int64_t channels, int64_t item_bytes, std::vector<std::byte> items)
    : channels_(channels),
      item_bytes_(item_bytes),
      length_(std::ssize(items) / std::max<int64_t>(channels * item_bytes, 1)),
      items_(std::move(items)) {
  if (length_ < kLevels || item_bytes > 8 || !std::has_single_bit(uint64_t(item_bytes))) {
    throw std::invalid_argument("a palette needs 256 items of 1, 2, 4 or 8 bytes for each channel");
  }
  find_shortcuts();
}

const std::byte* Palette::item(int64_t channel, int64_t number) const {
  if (number >= length_) throw std::out_of_range("the palette lacks the item of a fill");
  return &items_[(channel * length_ + number) * item_bytes_];
}

void Palette::find_shortcuts() {
  identity_ = item_bytes_ == 1;
  for (int64_t channel = 0; channel < channels_; ++channel) {
    formulas_.push_back(formula_of(channel));
    for (int level = 0; level < kLevels && identity_; ++level) {
      identity_ = *item(channel, level) == static_cast<std::byte>(level);
    }
  }
}

// Guesses a formula from the first and last items, and takes it only if it gives every bit of all.
std::optional<Palette::Formula> Palette::formula_of(int64_t channel) const {
  if (item_bytes_ != sizeof(float)) return {};
  std::array<float, kLevels> items{};
  std::memcpy(items.data(), item(channel, 0), sizeof items);
  const auto fits = [&](const Formula& formula) {
    return std::ranges::all_of(items, [&, level = 0.0F](float each) mutable {
      return std::bit_cast<uint32_t>(formula(level++)) == std::bit_cast<uint32_t>(each);
    });
  };
  const double deviation = 1 / (double{items.back()} - items.front());
  const double mean = (0.0 - items.front()) * deviation;
  for (const int mean_steps : kSteps) {
    for (const int deviation_steps : kSteps) {
      for (const bool multiplies : {false, true}) {
        const Formula formula{stepped(mean, mean_steps), stepped(deviation, deviation_steps),
                              multiplies};
        if (fits(formula)) return formula;
      }
    }
  }
  return {};
}

void Palette::convert(const uint8_t* levels, int64_t count, int64_t channel, std::byte* out) const {
  const auto& found = formulas_[channel];
  if (!found) return look_up(levels, count, 1, channel, out);
  vectorised([&](auto) BATCHLOOM_INLINE {
    const Formula formula = *found;
    const uint8_t* __restrict from = levels;
    float* __restrict to = reinterpret_cast<float*>(out);
    for (int64_t at = 0, end = count; at < end; ++at) to[at] = formula(from[at]);
  });
}

void Palette::convert_pixels(const uint8_t* levels, int64_t pixels, std::byte* out) const {
  for (int64_t channel = 0; channel < channels_; ++channel) {
    look_up(levels + channel, pixels, channels_, channel, out + channel * item_bytes_);
  }
}

void Palette::convert_wide(const Pixels& pixels, std::byte* out) const {
  if (!levels_ || pixels.channels != 1) throw ImageError("its samples have more than 8 bits");
  with_type(pixels.sample, [&](auto sample) {
    for (int64_t y = 0; y < pixels.size.height; ++y) {
      for (int64_t x = 0; x < pixels.size.width; ++x, out += item_bytes_) {
        std::memcpy(&sample, pixels.at(y, x), sizeof sample);
        levels_->write(sample, 0, out);
      }
    }
  });
}

void Palette::look_up(const uint8_t* levels, int64_t count, int64_t step, int64_t channel,
                      std::byte* out) const {
  const auto own = item_bytes_ == 1   ? look_up_items<uint8_t>
                   : item_bytes_ == 2 ? look_up_items<std::uint16_t>
                   : item_bytes_ == 4 ? look_up_items<uint32_t>
                                      : look_up_items<uint64_t>;
  own(levels, count * step, step, item(channel, 0), out);
}

}  // namespace batchloom::image
