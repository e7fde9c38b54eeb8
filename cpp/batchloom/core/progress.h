// Lets another thread see how far a long computation has come.
#pragma once

#include <atomic>

#include "batchloom/core/interrupt.h"

namespace batchloom {

struct Progress {
  std::atomic<const char*> stage = "";  // a string literal
  std::atomic<double> share = 0;        // of that stage
};

// Where this thread reports, if anywhere.
inline thread_local Progress* watched_progress = nullptr;

// Reports, and allows an interrupt.
inline void report_progress(const char* stage, double share) {
  if (watched_progress) {
    watched_progress->stage = stage;
    watched_progress->share = share;
  }
  if (interrupt_check) interrupt_check();
}

// As `allow_interrupt`, for each turn of a loop that takes long enough to deserve a name.
inline void note_turn(const char* stage, int64_t turn, int64_t turns) {
  constexpr int64_t kMask = (1 << 18) - 1;
  if ((turn & kMask) == kMask) [[unlikely]] {
    report_progress(stage, static_cast<double>(turn) / static_cast<double>(turns));
  }
}

}  // namespace batchloom
