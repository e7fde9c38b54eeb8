#include "batchloom/compat/torchvision/steps.h"

#include <algorithm>
#include <string>

#include "batchloom/core/data_error.h"

namespace batchloom::torchvision {
namespace {

std::string to_string(Size size) {
  return std::string("(") + std::to_string(size.height) + ", " + std::to_string(size.width) + ")";
}

// Python rounds a half to the even neighbour.
int64_t rounded_half(int64_t value) { return value / 2 + (value % 4 == 3); }

struct Drawer {
  Size size;
  TorchRandom& random;
  std::vector<Move>& moves;

  void operator()(const PadToFit& step) {
    Pad all = step.pad;
    const Size lacking = lack(
        {size.height + all.top + all.bottom, size.width + all.left + all.right}, step.at_least);
    all.left += lacking.width;
    all.top += lacking.height;
    all.right += lacking.width;
    all.bottom += lacking.height;
    pad(all);
  }

  void operator()(const CenterCrop& step) {
    const auto [rows, columns] = lack(size, step.size);
    pad({columns / 2, rows / 2, (columns + 1) / 2, (rows + 1) / 2, PadMode::constant, step.fill});
    crop({rounded_half(size.height - step.size.height), rounded_half(size.width - step.size.width),
          step.size});
  }

  void operator()(const RandomCrop& step) {
    if (lack(size, step.size) != Size{}) {
      throw DataError(DataError::Kind::value, "Required crop size " + to_string(step.size) +
                                                  " is larger than input image size " +
                                                  to_string(size));
    }
    if (size == step.size) return;
    const auto offset = [&](int64_t room) {
      return room > 0 || step.draws_for_both_axes ? random.below(room + 1) : 0;
    };
    const int64_t top = offset(size.height - step.size.height);
    crop({top, offset(size.width - step.size.width), step.size});
  }

  void operator()(const RandomFlip& step) {
    if (random.fraction() < step.chance) moves.emplace_back(step.flip);
  }

  static Size lack(Size has, Size needs) {
    return {std::max<int64_t>(needs.height - has.height, 0),
            std::max<int64_t>(needs.width - has.width, 0)};
  }

  void pad(const Pad& move) {
    const Size padded{size.height + move.top + move.bottom, size.width + move.left + move.right};
    if (padded != size) moves.emplace_back(move);
    size = padded;
  }

  void crop(const Crop& move) {
    if (move.size != size) moves.emplace_back(move);
    size = move.size;
  }
};

}  // namespace

Size draw_moves(const std::vector<Step>& steps, Size size, TorchRandom& random,
                std::vector<Move>& moves) {
  moves.clear();
  Drawer drawer{size, random, moves};
  for (const Step& step : steps) std::visit(drawer, step);
  return drawer.size;
}

}  // namespace batchloom::torchvision
