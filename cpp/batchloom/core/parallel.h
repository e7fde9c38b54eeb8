#pragma once

#include <cstdint>
#include <functional>

namespace batchloom {

// Calls `task` with each number below `tasks`, on the calling thread and up to `threads` - 1
// others. Once all calls have returned, it rethrows an exception of one of them, if there is any.
//
// The caller never waits for a thread to start or wake, only for tasks that are under way. The
// other threads belong to the process and end when they have been idle for a second. Between calls
// they hold nothing of the caller's, so a fork or an exit may come at any time.
void run_in_parallel(int64_t tasks, int64_t threads, const std::function<void(int64_t)>& task);

}  // namespace batchloom
