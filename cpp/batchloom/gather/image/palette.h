#pragma once

#include <optional>
#include <vector>

#include "batchloom/gather/image/levels.h"
#include "batchloom/gather/image/pixels.h"

namespace batchloom::image {

// What a batch holds for each level of each channel. After those come any extra items: see `Fill`.
class Palette {
 public:
  static constexpr int64_t kLevels = 256;

  // Its one extra item is zero.
  explicit Palette(Levels levels);

  // For 8-bit samples only. The items have 1, 2, 4 or 8 bytes, and lie channel by channel.
  Palette(int64_t channels, int64_t item_bytes, std::vector<std::byte> items);

  int64_t channels() const { return channels_; }
  int64_t item_bytes() const { return item_bytes_; }

  // Whether each level stays the byte that it is.
  bool is_identity() const { return identity_; }

  // Throws std::out_of_range.
  const std::byte* item(int64_t channel, int64_t number) const;

  // The levels are of one channel.
  void convert(const uint8_t* levels, int64_t count, int64_t channel, std::byte* out) const;
  // The channels take turns.
  void convert_pixels(const uint8_t* levels, int64_t pixels, std::byte* out) const;
  // Of one channel with more than 8 bits. Throws ImageError for a sample that no item can hold.
  void convert_wide(const Pixels& pixels, std::byte* out) const;

 private:
  // Vectors work a float32 out faster than a table can be read.
  struct Formula {
    float mean = 0;
    float deviation = 1;
    bool multiplies = false;  // by the reciprocal of 255, as torchvision's v2 does

    BATCHLOOM_INLINE float operator()(float level) const {
      return multiplies ? normalise(level * (1.0F / 255), 1, mean, deviation)
                        : normalise(level, 255, mean, deviation);
    }
  };

  void find_shortcuts();
  std::optional<Formula> formula_of(int64_t channel) const;
  void look_up(const uint8_t* levels, int64_t count, int64_t step, int64_t channel,
               std::byte* out) const;

  int64_t channels_;
  int64_t item_bytes_;
  int64_t length_;  // in items, of one channel
  std::vector<std::byte> items_;
  std::optional<Levels> levels_;
  bool identity_ = false;
  std::vector<std::optional<Formula>> formulas_;  // by channel
};

}  // namespace batchloom::image
