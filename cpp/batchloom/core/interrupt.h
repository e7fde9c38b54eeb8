// Lets the embedding program stop a long computation, as Ctrl-C should.
#pragma once

#include <utility>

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

// A batch may be made long before it is asked for, so an interrupt must not become its error.
class Uninterrupted {
 public:
  Uninterrupted() : outer_(std::exchange(interrupt_check, nullptr)) {}
  ~Uninterrupted() { interrupt_check = outer_; }
  Uninterrupted(const Uninterrupted&) = delete;
  Uninterrupted& operator=(const Uninterrupted&) = delete;

 private:
  InterruptCheck outer_;
};

}  // namespace batchloom
