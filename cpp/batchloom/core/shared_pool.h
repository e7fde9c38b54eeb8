#pragma once

#include <mutex>
#include <optional>

#include "batchloom/core/shared_segment.h"

namespace batchloom {

// A worker's buffers, in memory that its parent maps once. It never waits for one to come back.
// Safe on any thread. In a forked child it declines everything.
class SharedPool {
 public:
  // A smaller buffer would waste most of a page, and is quicker sent as a copy.
  static constexpr int64_t kLeastBytes = 4096;

  // How the parent finds a buffer.
  struct Ticket {
    int64_t segment;  // a number that the pool gives to no other
    int64_t offset;
    int descriptor;  // of the segment, or -1 if the parent has mapped it
  };

  // It keeps the memory of about so many idle batches, and gives the rest back to the system.
  explicit SharedPool(int64_t batches_kept);

  // Null below `kLeastBytes`, or if the system refuses.
  Lease acquire(int64_t bytes);

  // Makes the parent a holder too, if a buffer's data begins at this address.
  std::optional<Ticket> lend(const std::byte* data);

  // What is acquired between two calls counts as one batch.
  void end_batch();

 private:
  int64_t idle_limit() const;
  Lease place(int64_t room);
  void take_back_returned();
  bool open_segment(int64_t room);

  const int64_t batches_kept_;
  const uint64_t generation_;
  std::mutex mutex_;                        // guards what follows
  std::shared_ptr<SharedSegment> current_;  // the only one in which buffers are placed
  std::map<int64_t, int64_t> free_;         // in it: the end of each range, by its beginning
  std::map<int64_t, std::weak_ptr<SharedSegment>> segments_;  // by number
  int64_t segments_opened_ = 0;
  int64_t batch_bytes_ = 0;
  int64_t recent_bytes_ = 0;  // of the largest batch, fading as others follow
};

}  // namespace batchloom
