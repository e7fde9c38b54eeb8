// Lets the embedding program stop a long computation, as Ctrl-C should.
#pragma once

#include "batchloom/core/arithmetic.h"

namespace batchloom {

// Called now and then on the thread that set it. It interrupts by throwing.
using InterruptCheck = void (*)();
inline thread_local InterruptCheck interrupt_check = nullptr;

// Call this in each turn of a loop whose length grows with the data.
inline void allow_interrupt(int64_t turn) {
  constexpr int64_t kMask = (1 << 20) - 1;
  if ((turn & kMask) == kMask && interrupt_check) [[unlikely]] {
    interrupt_check();
  }
}

}  // namespace batchloom
