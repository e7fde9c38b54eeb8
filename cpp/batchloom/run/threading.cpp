#include "batchloom/run/threading.h"

#include <algorithm>

namespace batchloom {
namespace {

// Work is counted in bytes of memory traffic.
constexpr int64_t kWorkPerWorker = 32 << 10;  // a batch below this is cheaper than a hand-off
constexpr int64_t kWorkToStartThreads = 1 << 20;
constexpr int64_t kWorkPerTask = 512 << 10;
constexpr int64_t kBytesAhead = 16 << 20;
constexpr int64_t kMaxDepth = 64;
constexpr int64_t kMaxCopyingWorkers = 7;  // copying saturates memory by then
constexpr int64_t kSampledSteps = 8;

struct BatchSize {
  int64_t bytes = 0;
  int64_t work = 0;
  int64_t entries = 0;
};

// The mean of a few batches from all over the epoch.
BatchSize typical_batch(const Epoch& epoch, const Assembler& assembler, Range steps) {
  Batch batch;
  BatchSize mean;
  int64_t sampled = 0;
  const int64_t stride =
      epoch.prefers_order() ? 1 : std::max<int64_t>(steps.size() / kSampledSteps, 1);
  try {
    for (; sampled < std::min(kSampledSteps, steps.size()) && mean.bytes < kBytesAhead; ++sampled) {
      assembler.reading([&] { epoch.select(steps.begin + sampled * stride, batch.selection); });
      assembler.measure(batch);
      mean.bytes += batch.bytes;
      mean.work += batch.work;
      mean.entries += batch.selection.size();
    }
  } catch (const std::exception&) {
    // The batch will raise this again when its turn comes.
  }
  mean.bytes = mean.bytes / std::max<int64_t>(sampled, 1) + 1;
  mean.work = mean.work / std::max<int64_t>(sampled, 1) + 1;
  mean.entries = std::max<int64_t>(mean.entries / std::max<int64_t>(sampled, 1), 1);
  return mean;
}

}  // namespace

ThreadSetup choose_thread_setup(const Epoch& epoch, const Assembler& assembler, Range steps,
                                ThreadPolicy policy) {
  const BatchSize typical = typical_batch(epoch, assembler, steps);
  const int64_t per_batch = typical.work;
  ThreadSetup setup{.workers = policy.threads - 1, .quick = assembler.quick(per_batch)};
  if (!policy.use_all) {
    // Without look-ahead, workers can help only with the tasks of the batch at hand.
    const int64_t useful =
        policy.look_ahead ? per_batch / kWorkPerWorker : per_batch / kWorkPerTask - 1;
    const bool worth_starting = steps.size() > kWorkToStartThreads / per_batch;
    // However small a batch is, its pages may have to come from a disk.
    const bool reads_ahead = assembler.mapped() && policy.look_ahead && steps.size() > 1;
    setup.workers =
        std::min(std::max<int64_t>(worth_starting ? useful : 0, reads_ahead), setup.workers);
    if (!assembler.computes()) setup.workers = std::min(setup.workers, kMaxCopyingWorkers);
  }
  setup.look_ahead = policy.look_ahead && setup.workers > 0;
  if (setup.look_ahead) {
    // An entry is one thread's task, and half of the ring may be waiting for the caller.
    const int64_t to_keep_busy =
        assembler.computes() ? 2 * divide_up(setup.workers, typical.entries) : 0;
    setup.depth =
        std::clamp<int64_t>(std::max(kBytesAhead / typical.bytes, to_keep_busy), 2, kMaxDepth);
  }
  if (assembler.computes() && !policy.use_all) {
    setup.workers = std::min(setup.workers, setup.depth * typical.entries);
  }
  return setup;
}

int64_t task_count(const Batch& batch) {
  return std::max<int64_t>(std::min(batch.work / kWorkPerTask, batch.selection.size()), 1);
}

}  // namespace batchloom
