#include "batchloom/core/background.h"

#include <chrono>
#include <system_error>

#include "batchloom/core/fork.h"

namespace batchloom {
namespace {

// Not a std::exception, so that no handler inside the task takes it for a failure of its own.
struct Cancelled {};

thread_local const std::atomic<bool>* own_task_is_cancelled = nullptr;

void stop_if_cancelled() {
  if (*own_task_is_cancelled) throw Cancelled();  // NOLINT(bugprone-std-exception-baseclass)
}

}  // namespace

Background::Background(std::function<void()> task)
    : task_(std::move(task)), generation_(fork_generation()) {
  try {
    thread_ = std::make_unique<std::thread>([this] { run(); });
  } catch (const std::system_error&) {
    state_ = State::failed;
  }
}

Background::~Background() {
  cancelled_ = true;
  if (generation_ != fork_generation()) {
    [[maybe_unused]] const std::thread* only_in_parent = thread_.release();
  } else if (thread_) {
    thread_->join();
  }
}

void Background::run() {
  own_task_is_cancelled = &cancelled_;
  interrupt_check = stop_if_cancelled;
  watched_progress = &progress_;
  try {
    task_();
    state_ = State::succeeded;
  } catch (...) {
    state_ = State::failed;
  }
}

bool Background::running() const {
  return state_ == State::running && generation_ == fork_generation();
}

bool Background::wait() const {
  while (running()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    report_progress(progress_.stage, progress_.share);
  }
  return state_ == State::succeeded;
}

}  // namespace batchloom
