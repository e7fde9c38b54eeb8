#pragma once

#include "batchloom/gather/image/draws.h"

namespace batchloom::image {

// Draws that follow from a key, and are the same on every platform. A seed's batches depend on each
// operation here.
class KeyDraws final : public Draws {
 public:
  explicit KeyDraws(Key key) : key_(key) {}

  int64_t below(int64_t count) override { return static_cast<int64_t>(key_.below(count, next_++)); }
  double fraction() override { return key_.unit(next_++); }
  double uniform(Bounds bounds) override {
    return bounds[0] + (bounds[1] - bounds[0]) * fraction();
  }
  int64_t choose(std::span<const double> weights, Dialect) override;
  Erase noise(Size) override { return {.box = {}, .noise = Key(key_.word(next_++))}; }

  double exp(double power, bool) override;
  int64_t whole_share(double end, int64_t count, int64_t place) override;
  std::vector<float> blur_weights(int64_t count, double sigma, Dialect) override;

 private:
  Key key_;
  uint64_t next_ = 0;
};

}  // namespace batchloom::image
