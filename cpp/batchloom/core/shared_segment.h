#pragma once

#include <map>
#include <memory>
#include <vector>

#include "batchloom/core/memory.h"
#include "batchloom/core/pool.h"

namespace batchloom {

// A sparse file in memory that two processes map. Its maker places buffers in it, and either of the
// two may hold them. The last holder to let go hands a buffer back to the maker.
//
// A segment is abandoned once too much of it lies idle, or a fork has inherited one of its buffers.
// Nothing more is placed in it then, and each buffer's pages go back to the system as it is let go.
class SharedSegment : public std::enable_shared_from_this<SharedSegment> {
 public:
  // A buffer takes whole pages, of which the first bytes are its header.
  static int64_t room_for(int64_t bytes);

  // Null if the system has no such files, or will not give one of this size.
  static std::shared_ptr<SharedSegment> make(int64_t room);

  // Maps another process's segment. The descriptor stays the caller's. Throws std::system_error.
  static std::shared_ptr<SharedSegment> map(int descriptor);

  SharedSegment(std::byte* base, int64_t size, int descriptor);
  ~SharedSegment();
  SharedSegment(const SharedSegment&) = delete;
  SharedSegment& operator=(const SharedSegment&) = delete;

  Range usable() const;

  // For the maker.
  int descriptor() const { return descriptor_; }
  bool mapped_by_receiver() const;
  void limit_idle_bytes(int64_t bytes);
  std::vector<Range> take_returned();
  void give_to_system(Range pages);
  Lease place(Range pages);  // null if the segment has been abandoned, or memory has run out

  // Adds a holder for the receiver to `adopt`. Returns the buffer's offset, or 0 unless this
  // process holds a buffer whose data begins at that address.
  int64_t lend(const std::byte* data);

  // For the receiver.
  Lease adopt(int64_t offset, int64_t bytes);
  bool finished() const;  // whether nothing can refer to it again
  void close();           // once the maker has ended: keeps only the pages that this process holds

  void abandon();
  bool abandoned() const;

 private:
  struct Header;
  struct BufferHeader;
  struct Held {
    int64_t room = 0;
    int64_t leases = 0;
  };

  Header& header() const;
  BufferHeader& buffer_at(int64_t offset) const;
  Lease hold(int64_t offset);
  void let_go(int64_t offset, bool inherited) noexcept;

  std::byte* base_;
  int64_t size_;
  int descriptor_;                // -1 in the receiver, which needs none
  uint64_t generation_;           // of the process that it belongs to
  std::map<int64_t, Held> held_;  // by offset: what this process holds, or a fork has inherited
};

}  // namespace batchloom
