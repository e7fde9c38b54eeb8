// The draws of torchvision's transforms, from the state of torch's generator.
#pragma once

#include "batchloom/compat/torchvision/torch_random.h"
#include "batchloom/gather/image/draws.h"

namespace batchloom::torchvision {

// How `uniform_` rounds, which depends on torch's release and on the CPU.
struct UniformRule {
  bool fused = false;  // its multiplication and its addition
  bool wraps = false;  // a draw that rounds to the upper bound, to the lower one
};

// Answers what depends on the maths library inside torch, by running it.
class Oracle {
 public:
  virtual ~Oracle() = default;

  virtual double exp(double power) = 0;
  virtual double linspace(double end, int64_t count, int64_t place) = 0;
  virtual std::vector<float> blur_weights(int64_t count, double sigma, image::Dialect dialect) = 0;

  // These two draw from the state that `TorchDraws` was lent; v1 chooses with Python's generator.
  virtual int64_t choose(std::span<const double> weights, image::Dialect dialect) = 0;
  virtual std::vector<std::byte> normal(image::Size size) = 0;
};

class TorchDraws final : public image::Draws {
 public:
  // Borrows the bytes of `Generator.get_state()`, and brings them up to date when it is destroyed.
  // No bytes will do for steps that draw nothing.
  TorchDraws(std::span<std::uint8_t> state, UniformRule rule, Oracle& oracle);
  TorchDraws(const TorchDraws&) = delete;
  ~TorchDraws() override { store(); }

  // `rewind` puts the generator back to where it was at the latest `mark`.
  void mark();
  void rewind();

  int64_t below(int64_t count) override { return random_.below(count); }
  double fraction() override { return random_.fraction(); }
  double uniform(image::Bounds bounds) override;
  int64_t choose(std::span<const double> weights, image::Dialect dialect) override;
  image::Erase noise(image::Size size) override;
  double exp(double power, bool exactly) override;
  int64_t whole_share(double end, int64_t count, int64_t place) override;
  std::vector<float> blur_weights(int64_t count, double sigma, image::Dialect dialect) override;

 private:
  void load();
  void store();

  std::span<std::uint8_t> state_;
  std::vector<std::uint8_t> marked_;
  TorchRandom random_;  // a working copy of the state's beginning
  UniformRule rule_;
  Oracle& oracle_;
};

}  // namespace batchloom::torchvision
