#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "batchloom/core/progress.h"

namespace batchloom {

// Work that is done early on a thread of its own, in the hope that it will be wanted.
//
// It may never get done: the task may throw, there may be no thread to be had, and a forked child
// has no copy of the thread. Whoever wants the result then does the work again, and meets any error
// there. No lock is involved, so a fork may come at any time.
class Background {
 public:
  explicit Background(std::function<void()> task);
  // Stops the task where it next allows an interrupt.
  ~Background();
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;

  bool running() const;

  // Whether the task has succeeded, once it is no longer running. This can be interrupted, and
  // reports the task's progress as its own.
  bool wait() const;

 private:
  enum class State { running, succeeded, failed };

  void run();

  std::function<void()> task_;
  uint64_t generation_;
  Progress progress_;
  std::atomic<State> state_ = State::running;
  std::atomic<bool> cancelled_ = false;
  std::unique_ptr<std::thread> thread_;
};

}  // namespace batchloom
