#include "batchloom/gather/image/placement.h"

namespace batchloom::image {
namespace {

double real(int64_t number) { return static_cast<double>(number); }

Matrix inverse(const Matrix& m) {
  const double scale = 1 / (m[0] * m[4] - m[1] * m[3]);
  return {m[4] * scale,  -m[1] * scale, (m[1] * m[5] - m[4] * m[2]) * scale,
          -m[3] * scale, m[0] * scale,  (m[3] * m[2] - m[0] * m[5]) * scale};
}

// Has a call operator for each kind of operation.
struct Follower {
  Size size;
  Matrix matrix{1, 0, 0, 0, 1, 0};

  void operator()(const Pad& pad) {
    then({1, 0, real(pad.left), 0, 1, real(pad.top)},
         {size.height + pad.top + pad.bottom, size.width + pad.left + pad.right});
  }

  void operator()(const Crop& crop) {
    then({1, 0, real(-crop.box.left), 0, 1, real(-crop.box.top)}, crop.box.size());
  }

  void operator()(const Flip& flip) {
    then(flip.vertical ? Matrix{1, 0, 0, 0, -1, real(size.height)}
                       : Matrix{-1, 0, real(size.width), 0, 1, 0},
         size);
  }

  void operator()(const Resize& resize) {
    const auto [height, width] = resize.size;
    then({real(width) / real(size.width), 0, 0, 0, real(height) / real(size.height), 0},
         resize.size);
  }

  void operator()(const Effect& effect) {
    if (const Warp* warp = std::get_if<Warp>(&effect)) then(inverse(warp->matrix), warp->size);
  }

  void operator()(const Erase&) {}

  void then(const Matrix& next, Size next_size) {
    const Matrix m = matrix;
    for (const int row : {0, 3}) {
      for (int i = 0; i < 3; ++i) matrix[row + i] = next[row] * m[i] + next[row + 1] * m[3 + i];
      matrix[row + 2] += next[row + 2];
    }
    size = next_size;
  }
};

}  // namespace

Matrix placement(const Operations& operations) {
  Follower follower{operations.source()};
  for (const Operation& operation : operations.list()) std::visit(follower, operation);
  return follower.matrix;
}

}  // namespace batchloom::image
