#include "batchloom/core/shared_segment.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <stdexcept>
#include <system_error>

#include "batchloom/core/fork.h"

namespace batchloom {

// Both lie in the file, which starts out as zeros.
struct SharedSegment::Header {
  std::atomic<int64_t> newest_returned;  // the offset of a stack's top, or 0
  std::atomic<int64_t> bytes_in_use;
  std::atomic<int64_t> bytes_touched;  // the end of the highest buffer yet
  std::atomic<int64_t> idle_limit;
  std::atomic<bool> abandoned;
  std::atomic<bool> mapped_by_receiver;
};

struct SharedSegment::BufferHeader {
  std::atomic<int64_t> holders;
  std::atomic<int64_t> room;
  std::atomic<int64_t> next_returned;
  std::atomic<bool> inherited;  // by a fork, which may read it for as long as it lives
};

namespace {

static_assert(std::atomic<int64_t>::is_always_lock_free, "two processes share these atomics");

const int64_t kPage = sysconf(_SC_PAGESIZE);

// Guards `held_` in every segment. With a single lock, fork() can hold it.
constinit std::mutex held_lock;
[[maybe_unused]] const int registered = hold_across_forks<held_lock>();

std::byte* map_file(int descriptor, int64_t size) {
  void* base = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  return base == MAP_FAILED ? nullptr : static_cast<std::byte*>(base);
}

int create_file() {
#ifdef MFD_CLOEXEC
  return memfd_create("batchloom", MFD_CLOEXEC);
#else
  return -1;
#endif
}

// One call is quicker than a fault for each page, and a lack of memory is an error, not a signal.
bool populate([[maybe_unused]] std::byte* first, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_POPULATE_WRITE
  return madvise(first, bytes, MADV_POPULATE_WRITE) == 0 || (errno != ENOMEM && errno != EFAULT);
#else
  return true;
#endif
}

}  // namespace

int64_t SharedSegment::room_for(int64_t bytes) { return round_up(kCacheLine + bytes, kPage); }

std::shared_ptr<SharedSegment> SharedSegment::make(int64_t room) {
  const int64_t size = kPage + round_up(room, kPage);
  const int descriptor = create_file();
  if (descriptor < 0) return nullptr;
  std::byte* base = ftruncate(descriptor, size) == 0 ? map_file(descriptor, size) : nullptr;
  if (base) return std::make_shared<SharedSegment>(base, size, descriptor);
  ::close(descriptor);
  return nullptr;
}

std::shared_ptr<SharedSegment> SharedSegment::map(int descriptor) {
  struct stat file{};
  std::byte* base = fstat(descriptor, &file) == 0 ? map_file(descriptor, file.st_size) : nullptr;
  if (!base) throw std::system_error(errno, std::generic_category(), "cannot map a worker's batch");
  auto segment = std::make_shared<SharedSegment>(base, file.st_size, -1);
  segment->header().mapped_by_receiver = true;
  return segment;
}

SharedSegment::SharedSegment(std::byte* base, int64_t size, int descriptor)
    : base_(base), size_(size), descriptor_(descriptor), generation_(fork_generation()) {}

SharedSegment::~SharedSegment() {
  munmap(base_, size_);
  if (descriptor_ >= 0) ::close(descriptor_);
}

Range SharedSegment::usable() const { return {kPage, size_}; }

bool SharedSegment::mapped_by_receiver() const { return header().mapped_by_receiver; }

void SharedSegment::limit_idle_bytes(int64_t bytes) { header().idle_limit = bytes; }

std::vector<Range> SharedSegment::take_returned() {
  std::vector<Range> returned;
  for (int64_t at = header().newest_returned.exchange(0); at; at = buffer_at(at).next_returned) {
    returned.push_back({at, at + buffer_at(at).room});
  }
  return returned;
}

void SharedSegment::give_to_system([[maybe_unused]] Range pages) {
#ifdef MADV_REMOVE
  if (pages.size() > 0) madvise(base_ + pages.begin, pages.size(), MADV_REMOVE);
#endif
}

Lease SharedSegment::place(Range pages) {
  Header& shared = header();
  // Counted first, so that a receiver which abandons the segment now cannot take it for finished.
  shared.bytes_in_use += pages.size();
  const int64_t cold = std::max<int64_t>(shared.bytes_touched, pages.begin);
  if (shared.abandoned || (cold < pages.end && !populate(base_ + cold, pages.end - cold))) {
    shared.bytes_in_use -= pages.size();
    return nullptr;
  }
  shared.bytes_touched = std::max(cold, pages.end);
  BufferHeader& buffer = buffer_at(pages.begin);
  buffer.holders = 1;
  buffer.room = pages.size();
  buffer.inherited = false;
  return hold(pages.begin);
}

int64_t SharedSegment::lend(const std::byte* data) {
  const auto distance =
      reinterpret_cast<std::uintptr_t>(data) - reinterpret_cast<std::uintptr_t>(base_);
  const auto offset = static_cast<int64_t>(distance - kCacheLine);
  const std::lock_guard lock(held_lock);
  if (!held_.contains(offset)) return 0;
  ++buffer_at(offset).holders;
  return offset;
}

Lease SharedSegment::adopt(int64_t offset, int64_t bytes) {
  if (offset < kPage || offset % kPage != 0 || offset >= size_ ||
      bytes > std::min<int64_t>(buffer_at(offset).room, size_ - offset) - kCacheLine) {
    throw std::logic_error("a worker has sent a buffer that is not in its segment");
  }
  return hold(offset);
}

bool SharedSegment::finished() const { return abandoned() && header().bytes_in_use == 0; }

void SharedSegment::close() {
  if (generation_ != fork_generation()) return;
  abandon();
  std::vector<Range> gaps{usable()};
  {
    const std::lock_guard lock(held_lock);
    for (const auto& [offset, held] : held_) {
      gaps.back().end = offset;
      gaps.push_back({offset + held.room, size_});
    }
  }
  for (const Range gap : gaps) give_to_system(gap);
}

void SharedSegment::abandon() { header().abandoned = true; }

bool SharedSegment::abandoned() const { return header().abandoned; }

SharedSegment::Header& SharedSegment::header() const { return *reinterpret_cast<Header*>(base_); }

SharedSegment::BufferHeader& SharedSegment::buffer_at(int64_t offset) const {
  static_assert(sizeof(BufferHeader) <= kCacheLine);
  return *reinterpret_cast<BufferHeader*>(base_ + offset);
}

Lease SharedSegment::hold(int64_t offset) {
  {
    const std::lock_guard lock(held_lock);
    Held& held = held_[offset];
    held = {buffer_at(offset).room, held.leases + 1};
  }
  return {base_ + offset + kCacheLine,
          [self = shared_from_this(), offset, forks = forks_begun()](std::byte*) {
            self->let_go(offset, forks != forks_begun());
          }};
}

void SharedSegment::let_go(int64_t offset, bool inherited) noexcept {
  if (generation_ != fork_generation()) return;  // a fork's copy of the lease was never counted
  Header& shared = header();
  BufferHeader& buffer = buffer_at(offset);
  const int64_t room = buffer.room;
  if (inherited) {
    // Its pages stay until the last process unmaps the segment, so that should be soon.
    buffer.inherited = true;
    abandon();
  } else {
    const std::lock_guard lock(held_lock);
    if (const auto held = held_.find(offset); --held->second.leases == 0) held_.erase(held);
  }
  if (--buffer.holders != 0) return;
  if (shared.bytes_touched - (shared.bytes_in_use - room) > shared.idle_limit) abandon();
  if (!shared.abandoned) {
    int64_t next = shared.newest_returned;
    do {
      buffer.next_returned = next;
    } while (!shared.newest_returned.compare_exchange_weak(next, offset));
  } else if (!buffer.inherited) {
    give_to_system({offset, offset + room});
  }
  shared.bytes_in_use -= room;
}

}  // namespace batchloom
