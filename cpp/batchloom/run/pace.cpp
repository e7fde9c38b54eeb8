#include "batchloom/run/pace.h"

#include <algorithm>

namespace batchloom {
namespace {

// Work is counted in bytes of memory traffic.
constexpr int64_t kWorkPerRow = 64;           // even a short row costs a cache line
constexpr int64_t kWorkPerWorker = 32 << 10;  // a batch below this is cheaper than a hand-off
constexpr int64_t kWorkToStartThreads = 1 << 20;
constexpr int64_t kWorkPerPiece = 512 << 10;
constexpr int64_t kQuickWork = 256 << 10;
constexpr int64_t kWorkAhead = 16 << 20;
constexpr int64_t kMaxDepth = 64;
constexpr int64_t kMaxChosenWorkers = 7;  // copying saturates memory by then
constexpr int64_t kSampledSteps = 8;

int64_t work(const Batch& batch) {
  return batch.bytes + batch.selection.size() * std::ssize(batch.arrays) * kWorkPerRow;
}

int64_t typical_work(const Epoch& epoch, const Assembler& assembler, Range steps) {
  Batch batch;
  int64_t total = 0;
  int64_t sampled = 0;
  while (sampled < std::min(kSampledSteps, steps.size()) && total < kWorkAhead) {
    epoch.select(steps.begin + sampled++, batch.selection);
    assembler.measure(batch);
    total += work(batch);
  }
  return sampled == 0 ? 0 : total / sampled;
}

}  // namespace

Pace choose_pace(const Epoch& epoch, const Assembler& assembler, Range steps, ThreadPolicy policy) {
  const int64_t per_batch = std::max<int64_t>(typical_work(epoch, assembler, steps), 1);
  Pace pace{.workers = policy.threads - 1, .quick = per_batch < kQuickWork};
  if (!policy.use_all) {
    // Without look-ahead, workers can help only with the pieces of the batch at hand.
    const int64_t useful =
        policy.look_ahead ? per_batch / kWorkPerWorker : per_batch / kWorkPerPiece - 1;
    const bool worth_starting = steps.size() > kWorkToStartThreads / per_batch;
    pace.workers = std::clamp<int64_t>(worth_starting ? useful : 0, 0,
                                       std::min(pace.workers, kMaxChosenWorkers));
  }
  pace.look_ahead = policy.look_ahead && pace.workers > 0;
  if (pace.look_ahead) pace.depth = std::clamp<int64_t>(kWorkAhead / per_batch, 2, kMaxDepth);
  return pace;
}

int64_t piece_count(const Batch& batch) {
  return std::max<int64_t>(std::min(work(batch) / kWorkPerPiece, batch.selection.size()), 1);
}

}  // namespace batchloom
