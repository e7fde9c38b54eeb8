#include "batchloom/core/file_guard.h"

#include <algorithm>
#include <chrono>

namespace batchloom {
namespace {

constexpr int64_t kFewFiles = 16;      // to look at in each check, at a system call each
constexpr int64_t kPausePerLook = 30;  // in multiples of what a look takes
constexpr int64_t kShortestLook = 500;

int64_t nanoseconds() {
  return std::chrono::steady_clock::now().time_since_epoch() / std::chrono::nanoseconds(1);
}

}  // namespace

FileGuard::FileGuard(std::vector<std::shared_ptr<MappedFile>> files) : files_(std::move(files)) {
  const auto timed = std::ranges::count_if(files_, &MappedFile::watches_time);
  always_looks_ = 0 < timed && timed <= kFewFiles;
}

void FileGuard::check() const {
  if (always_looks_ || nanoseconds() >= next_look_.load(std::memory_order_relaxed)) look();
  refuse_changed();
}

void FileGuard::check_thoroughly() const {
  look();
  refuse_changed();
}

void FileGuard::look() const {
  const int64_t start = nanoseconds();
  next_look_ = start + kPausePerLook * quickest_look_;  // so that other threads do not look too
  MappedFile::handle_faults();
  for (const auto& file : files_) file->look();
  const int64_t end = nanoseconds();
  // The quickest, since a thread that lost its core would measure far too much.
  const int64_t took = std::max(end - start, kShortestLook);
  if (quickest_look_ == 0 || took < quickest_look_) quickest_look_ = took;
  next_look_ = end + kPausePerLook * quickest_look_;
}

void FileGuard::refuse_changed() const {
  const MappedFile::Reading reading;
  for (const auto& file : files_) {
    if (file->changed()) file->refuse();
  }
}

}  // namespace batchloom
