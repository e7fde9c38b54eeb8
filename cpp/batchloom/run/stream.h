#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "batchloom/run/threading.h"

namespace batchloom {

// Makes the batches of an epoch and delivers them in order, to one caller at a time.
//
// Workers fill a ring of slots ahead of the caller and sleep when it is full. A caller whose batch
// is not ready does the same work rather than wait, so with no workers it is the only one.
//
// After an exception, discard the stream. After fork(), leak it: the child has none of its threads.
class Stream {
 public:
  // Gives a measured batch its memory, where the pools alone cannot. It returns an error that
  // should wait for the batch's turn, and throws one that should not, such as Ctrl-C.
  using Allocator = std::function<std::exception_ptr(Batch&)>;

  // An allocator is called only inside `poll`, and so only by the caller.
  Stream(std::shared_ptr<const Epoch> epoch, const Assembler& assembler, Range steps,
         ThreadPolicy policy, Allocator allocator);
  ~Stream() { stop(); }

  // Waits for the workers to finish what they are doing, and end.
  void stop();

  const ThreadSetup& thread_setup() const { return setup_; }
  bool finished() const { return head_ == end_; }

  // The next batch if it is ready or can be made in microseconds, or else null.
  Batch* poll();

  // Works or waits for some milliseconds at most. Returns the next batch once it is ready.
  Batch* work();

  // Whether any mapped files have been checked since the next batch was read from them.
  bool confirmed() const { return !assembler_.watches_files() || head_ < confirmed_; }

  // Confirms the batch that `poll` or `work` has given, or throws. One look at the files serves all
  // that are ready behind it.
  void confirm(const Batch& next);

  // Moves on. The caller has taken the buffers out of the batch.
  void pop();

 private:
  struct alignas(64) Slot {
    Batch batch;
    std::exception_ptr error;
    int64_t tasks = 0;
    int64_t claimed_tasks = 0;
    int64_t finished_tasks = 0;
    std::atomic<bool> ready = false;
  };
  using Lock = std::unique_lock<std::mutex>;

  Slot& slot(int64_t step) { return slots_[step % setup_.depth]; }
  Batch* ready_batch();
  void prepare(int64_t step, Batch& batch);
  void read_ahead(const ReadAheadHint& hint);
  void begin_allowed_batches();
  bool may_begin() const;
  bool do_one_task(Lock& lock);
  void start_batch(Lock& lock);
  void fill_task(Slot& open, Lock& lock);
  void finish(Slot& done);
  void run_worker();

  const std::shared_ptr<const Epoch> epoch_;
  const Assembler assembler_;
  const Allocator allocator_;
  const int64_t end_;
  const ThreadSetup setup_;
  std::vector<Slot> slots_;
  std::vector<std::thread> workers_;
  std::atomic<int64_t> hint_ = -2;  // the newest for which reading ahead has begun
  int64_t head_;  // the step to deliver next; only the caller changes it, and under the mutex
  int64_t confirmed_ = 0;                  // the first step whose batch has not been confirmed
  std::vector<const Batch*> unconfirmed_;  // within `confirm`, and kept only for its memory

  std::mutex mutex_;   // guards what follows, and each slot's error and task counts
  int64_t unclaimed_;  // the first step that no thread has begun
  int64_t limit_;      // steps from here on may not be begun yet
  int64_t bytes_ahead_ = 0;
  int64_t open_tasks_ = 0;
  int64_t sleeping_workers_ = 0;
  bool stopping_ = false;
  std::condition_variable work_available_;
  std::condition_variable caller_can_go_on_;
};

}  // namespace batchloom
