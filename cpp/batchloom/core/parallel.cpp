#include "batchloom/core/parallel.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>

#include "batchloom/core/fork.h"

namespace batchloom {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kLongestIdle = 1s;
constexpr auto kSpin = 100us;  // about the length of a task

// One caller's tasks.
struct Job {
  const std::function<void(int64_t)>* task;
  int64_t tasks;
  int64_t workers_wanted;
  int64_t claimed = 0;
  std::atomic<int64_t> finished = 0;
  std::exception_ptr error = nullptr;
};

class Workers {
 public:
  // Never destroyed, since its threads are not joined. A forked child gets a new one.
  static Workers& of_this_process() {
    static std::atomic<Workers*> shared = nullptr;
    Workers* known = shared.load();
    if (known && known->generation_ == fork_generation()) return *known;
    auto made = std::make_unique<Workers>();
    return shared.compare_exchange_strong(known, made.get()) ? *made.release() : *known;
  }

  void begin(Job& job) {
    Lock lock(mutex_);
    job_ = &job;  // an earlier caller goes on with the workers that it has
    start_threads(job.workers_wanted);
    lock.unlock();
    work_available_.notify_all();
  }

  // Unless they are `wanted`, the tasks that nobody has claimed are dropped.
  void end(Job& job, bool wanted = true) {
    Lock lock(mutex_);
    if (!wanted) job.tasks = job.claimed;
    do_tasks(job, lock);
    if (job_ == &job) job_ = nullptr;
    lock.unlock();
    const auto deadline = Clock::now() + kSpin;
    while (job.finished < job.tasks && Clock::now() < deadline) continue;
    lock.lock();
    job_finished_.wait(lock, [&] { return job.finished == job.tasks; });
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void start_threads(int64_t wanted) {
    try {
      for (; threads_ < wanted; ++threads_) std::thread([this] { run_worker(); }).detach();
    } catch (const std::exception&) {
      return;  // the system has no more threads to give, and fewer do the same work
    }
  }

  void run_worker() {
    Lock lock(mutex_);
    const auto wanted = [this] { return job_ && job_->workers_wanted > 0; };
    while (work_available_.wait_for(lock, kLongestIdle, wanted)) {
      --job_->workers_wanted;
      do_tasks(*job_, lock);
    }
    --threads_;
  }

  // The job's caller cannot return while this holds the lock or an unfinished task.
  void do_tasks(Job& job, Lock& lock) {
    while (job.claimed < job.tasks) {
      const int64_t number = job.claimed++;
      std::exception_ptr error;
      lock.unlock();
      try {
        (*job.task)(number);
      } catch (...) {
        error = std::current_exception();
      }
      lock.lock();
      if (error) job.error = error;
      if (++job.finished == job.tasks) job_finished_.notify_all();
    }
  }

  const uint64_t generation_ = fork_generation();
  std::mutex mutex_;  // guards what follows, and every change to a job
  Job* job_ = nullptr;
  int64_t threads_ = 0;
  std::condition_variable work_available_;
  std::condition_variable job_finished_;
};

}  // namespace

void run_in_parallel(int64_t tasks, int64_t threads, const std::function<void(int64_t)>& task) {
  Job job{.task = &task, .tasks = tasks, .workers_wanted = std::min(tasks, threads) - 1};
  Workers& workers = Workers::of_this_process();
  workers.begin(job);
  workers.end(job);
  if (job.error) std::rethrow_exception(job.error);
}

struct BackgroundTasks::State {
  std::function<void(int64_t)> task;
  Job job;
  uint64_t generation = fork_generation();
};

BackgroundTasks::BackgroundTasks(int64_t tasks, int64_t helpers, std::function<void(int64_t)> task)
    : state_(std::make_unique<State>()) {
  state_->task = std::move(task);
  Job& job = state_->job;
  job.task = &state_->task;
  job.tasks = tasks;
  job.workers_wanted = std::min(tasks, helpers);
  Workers::of_this_process().begin(job);
}

BackgroundTasks::~BackgroundTasks() {
  if (state_->generation == fork_generation()) Workers::of_this_process().end(state_->job, false);
}

bool BackgroundTasks::finish() {
  if (state_->generation != fork_generation()) return false;
  Workers::of_this_process().end(state_->job);
  return !state_->job.error;
}

}  // namespace batchloom
