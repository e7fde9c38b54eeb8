#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace batchloom {

// Calls `task` with each number below `tasks`, on the calling thread and up to `threads` - 1
// others. Once all calls have returned, it rethrows an exception of one of them, if there is any.
//
// The caller never waits for a thread to start or wake, only for tasks that are under way. The
// other threads belong to the process and end when they have been idle for a second. Between calls
// they hold nothing of the caller's, so a fork or an exit may come at any time.
void run_in_parallel(int64_t tasks, int64_t threads, const std::function<void(int64_t)>& task);

// The same tasks, which up to `helpers` threads begin while the caller does something else.
class BackgroundTasks {
 public:
  BackgroundTasks(int64_t tasks, int64_t helpers, std::function<void(int64_t)> task);
  // Drops those that have not begun, and waits for the others.
  ~BackgroundTasks();
  BackgroundTasks(const BackgroundTasks&) = delete;
  BackgroundTasks& operator=(const BackgroundTasks&) = delete;

  // Does what is left on this thread too. False if a task has failed, or if this is a forked child.
  bool finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace batchloom
