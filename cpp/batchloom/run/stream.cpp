#include "batchloom/run/stream.h"

#include <algorithm>
#include <chrono>

namespace batchloom {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kLongestCall = 20ms;  // between two chances for the caller to see Ctrl-C
constexpr auto kSpin = 50us;         // about what falling asleep and waking would cost

template <class Task>
std::exception_ptr run_unlocked(std::unique_lock<std::mutex>& lock, const Task& task) {
  std::exception_ptr error;
  lock.unlock();
  try {
    task();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  lock.lock();
  return error;
}

}  // namespace

Stream::Stream(std::shared_ptr<const Epoch> epoch, const Assembler& assembler, Range steps,
               ThreadPolicy policy, Allocator allocator)
    : epoch_(std::move(epoch)),
      assembler_(assembler),
      allocator_(std::move(allocator)),
      end_(steps.end),
      setup_(choose_thread_setup(*epoch_, assembler_, steps, policy)),
      slots_(setup_.depth),
      head_(steps.begin),
      unclaimed_(steps.begin),
      limit_(steps.begin + (setup_.look_ahead ? std::min(setup_.depth, steps.size()) : 0)) {
  assembler_.keep_idle(setup_.depth + kBatchesHeldByCaller);
  workers_.reserve(setup_.workers);
  try {
    while (std::ssize(workers_) < setup_.workers) workers_.emplace_back([this] { run_worker(); });
  } catch (const std::exception&) {
    // The system has no more threads to give. Fewer make the same batches.
  }
}

void Stream::stop() {
  if (workers_.empty()) return;
  {
    const Lock lock(mutex_);
    stopping_ = true;
  }
  work_available_.notify_all();
  for (std::thread& worker : workers_) worker.join();
  workers_.clear();
}

Batch* Stream::poll() {
  if (allocator_) begin_allowed_batches();
  if (allocator_ || setup_.workers > 0 || !setup_.quick) return ready_batch();
  Batch& batch = slots_.front().batch;
  prepare(head_, batch);
  assembler_.fill(batch, {0, batch.selection.size()});
  return &batch;
}

Batch* Stream::work() {
  const auto deadline = Clock::now() + kLongestCall;
  const std::atomic<bool>& ready = slot(head_).ready;
  Lock lock(mutex_);
  limit_ = std::max(limit_, head_ + 1);
  while (!ready.load(std::memory_order_acquire)) {
    const auto now = Clock::now();
    if (now > deadline) return nullptr;
    if (do_one_task(lock)) continue;
    lock.unlock();
    while (Clock::now() < now + kSpin) {
      if (Batch* batch = ready_batch()) return batch;
    }
    lock.lock();
    caller_can_go_on_.wait_until(lock, deadline, [&] { return ready || open_tasks_ > 0; });
  }
  return ready_batch();
}

void Stream::confirm(const Batch& next) {
  unconfirmed_.assign(1, &next);
  for (int64_t step = head_ + 1; step < std::min(head_ + setup_.depth, end_); ++step) {
    const Slot& behind = slot(step);
    if (!behind.ready.load(std::memory_order_acquire) || behind.error) break;
    unconfirmed_.push_back(&behind.batch);
  }
  assembler_.check_files(unconfirmed_);
  confirmed_ = head_ + std::ssize(unconfirmed_);
}

void Stream::pop() {
  if (setup_.workers == 0) {
    slot(head_).ready.store(false, std::memory_order_relaxed);
    unclaimed_ = limit_ = ++head_;
    bytes_ahead_ = 0;
    return;
  }
  Lock lock(mutex_);
  bytes_ahead_ -= slot(head_).batch.bytes;
  slot(head_++).ready.store(false, std::memory_order_relaxed);
  if (!setup_.look_ahead) return;
  limit_ = head_ + std::min(setup_.depth, end_ - head_);
  // Waking a thread costs the caller microseconds, so let half the ring drain first.
  const bool wake = !allocator_ && sleeping_workers_ > 0 && limit_ - unclaimed_ >= setup_.depth / 2;
  lock.unlock();
  if (wake) work_available_.notify_all();
}

Batch* Stream::ready_batch() {
  Slot& next = slot(head_);
  if (!next.ready.load(std::memory_order_acquire)) return nullptr;
  if (next.error) std::rethrow_exception(next.error);
  return &next.batch;
}

void Stream::prepare(int64_t step, Batch& batch) {
  assembler_.reading([&] { epoch_->select(step, batch.selection); });
  if (batch.selection.hint.number >= 0) read_ahead(batch.selection.hint);
  assembler_.measure(batch);
  if (!allocator_) assembler_.allocate(batch);
}

// Once for each hint, by whichever thread gets there first.
void Stream::read_ahead(const ReadAheadHint& hint) {
  int64_t known = hint_.load();
  if (hint.number <= known) return;
  if (!hint_.compare_exchange_strong(known, hint.number)) return;
  if (hint.number > known + 1) assembler_.read_ahead(hint.current);
  assembler_.read_ahead(hint.next);
}

void Stream::begin_allowed_batches() {
  Lock lock(mutex_);
  limit_ = std::max(limit_, head_ + 1);
  while (may_begin()) start_batch(lock);
}

// The depth suits a typical batch, so a run of large ones needs a limit of its own.
bool Stream::may_begin() const {
  return unclaimed_ < limit_ && (unclaimed_ < head_ + 2 || bytes_ahead_ < kMostBytesAhead);
}

// Finishing an earlier batch comes before beginning a later one.
bool Stream::do_one_task(Lock& lock) {
  if (open_tasks_ > 0) {
    int64_t step = head_;
    while (slot(step).claimed_tasks == slot(step).tasks) ++step;
    fill_task(slot(step), lock);
  } else if (may_begin() && !allocator_) {
    start_batch(lock);
  } else {
    return false;
  }
  return true;
}

void Stream::start_batch(Lock& lock) {
  const int64_t step = unclaimed_++;
  Slot& begun = slot(step);
  int64_t tasks = 0;
  begun.error = run_unlocked(lock, [&] {
    prepare(step, begun.batch);
    tasks = task_count(begun.batch);
    if (tasks > 1 || allocator_) return;
    tasks = 0;
    assembler_.fill(begun.batch, {0, begun.batch.selection.size()});
  });
  if (begun.error) begun.batch.bytes = 0;
  bytes_ahead_ += begun.batch.bytes;
  if (tasks == 0) return finish(begun);
  if (allocator_) {
    lock.unlock();
    const std::exception_ptr error = allocator_(begun.batch);
    lock.lock();
    begun.error = error;
    if (error) return finish(begun);
  }
  begun.tasks = tasks;
  begun.claimed_tasks = begun.finished_tasks = 0;
  open_tasks_ += tasks;
  work_available_.notify_all();
  caller_can_go_on_.notify_one();
}

void Stream::fill_task(Slot& open, Lock& lock) {
  --open_tasks_;
  const Range entries = even_share(open.batch.selection.size(), open.tasks, open.claimed_tasks++);
  const auto error = run_unlocked(lock, [&] { assembler_.fill(open.batch, entries); });
  if (error) open.error = error;
  if (++open.finished_tasks == open.tasks) finish(open);
}

void Stream::finish(Slot& done) {
  done.ready.store(true, std::memory_order_release);
  caller_can_go_on_.notify_one();
}

void Stream::run_worker() {
  Lock lock(mutex_);
  while (!stopping_) {
    if (do_one_task(lock)) continue;
    ++sleeping_workers_;
    work_available_.wait(lock);
    --sleeping_workers_;
  }
}

}  // namespace batchloom
