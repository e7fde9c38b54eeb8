#include "batchloom/core/mapped_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <ctime>
#include <map>
#include <mutex>

#include "batchloom/core/fork.h"

namespace batchloom {
namespace {

const auto page_size = static_cast<size_t>(sysconf(_SC_PAGESIZE));

// Each takes one of the 65,530 mappings that Linux allows a process, and a load for every batch.
constexpr int64_t kMostCanaries = 8192;
std::atomic<int64_t> canaries = 0;

// Guards `watched` and `previous_handler`. The handler may take it, since no thread reads a mapping
// while it holds it.
std::mutex registry_mutex;
[[maybe_unused]] const int registered = hold_across_forks<registry_mutex>();

// By the end of each watched range. Never destroyed, since threads may outlive `main`.
struct Watched {
  const std::byte* begin;
  MappedFile* file;
};
auto& watched = *new std::map<const std::byte*, Watched>;

struct sigaction previous_handler;
std::atomic<bool> passed_on = false;
std::atomic<uint64_t> handled_in_generation = UINT64_MAX;
thread_local int readings = 0;

const std::byte* end_of(std::span<std::byte> memory) { return memory.data() + memory.size(); }

MappedFile* find_watched(const void* address) {
  const auto* byte = static_cast<const std::byte*>(address);
  const auto found = watched.upper_bound(byte);
  return found != watched.end() && found->second.begin <= byte ? found->second.file : nullptr;
}

timespec modified(const struct stat& status) {
#ifdef __APPLE__
  return status.st_mtimespec;
#else
  return status.st_mtim;
#endif
}

bool same_time(timespec a, timespec b) { return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec; }

// Before Linux 6.13, a write in the same tick of the clock as the last one leaves a file's time as
// it is. A tick is 10 ms at most.
void wait_for_next_tick([[maybe_unused]] timespec written) {
#ifdef CLOCK_REALTIME_COARSE
  timespec now{};
  for (int turn = 0; turn < 50; ++turn) {  // a faked clock may stand still
    if (clock_gettime(CLOCK_REALTIME_COARSE, &now) != 0 || !same_time(now, written)) return;
    usleep(250);
  }
#endif
}

// What the file behind a whole mapping is called now. Only Linux tells.
std::string current_path(std::span<const std::byte> mapping) {
  const auto first = reinterpret_cast<std::uintptr_t>(mapping.data());
  const std::uintptr_t end = first + (mapping.size() + page_size - 1) / page_size * page_size;
  std::array<char, 64> link{};
  std::snprintf(link.data(), link.size(), "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, first,
                end);
  std::string path(PATH_MAX, '\0');
  path.resize(std::max<ssize_t>(readlink(link.data(), path.data(), path.size()), 0));
  return path;
}

}  // namespace

MappedFile::MappedFile(std::string path, std::span<std::byte> memory, std::optional<Frozen> frozen)
    : path_(std::move(path)), memory_(memory) {
  if (frozen && canaries < kMostCanaries) {
    const auto last = static_cast<off_t>((frozen->end - 1) / page_size * page_size);
    void* page =
        mmap(nullptr, page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, frozen->descriptor, last);
    if (page != MAP_FAILED) canary_page_ = {static_cast<std::byte*>(page), page_size};
  }
  const bool by_time = frozen && (frozen->by_time || canary_page_.empty());
  if (by_time && fstat(frozen->descriptor, &status_.emplace()) != 0) status_.reset();
  if (status_) wait_for_next_tick(modified(*status_));
  {
    const std::lock_guard lock(registry_mutex);
    for (const auto range : {memory_, canary_page_}) {
      if (!range.empty()) watched[end_of(range)] = {range.data(), this};
    }
  }
  handle_faults();
  if (canary_page_.empty()) return;
  ++canaries;
  madvise(canary_page_.data(), page_size, MADV_RANDOM);  // so that only this page is read
  // At various places, or the canaries of many files would compete for one set of the cache.
  static std::atomic<size_t> made = 0;
  canary_ = reinterpret_cast<uint64_t*>(&canary_page_[made++ * 64 % page_size]);
  const Reading reading;
  *canary_ = kCanary;
}

MappedFile::~MappedFile() {
  {
    const std::lock_guard lock(registry_mutex);
    for (const auto range : {memory_, canary_page_}) {
      const auto found = watched.find(end_of(range));
      if (found != watched.end() && found->second.file == this) watched.erase(found);
    }
  }
  if (canary_page_.empty()) return;
  munmap(canary_page_.data(), page_size);
  --canaries;
}

std::shared_ptr<MappedFile> MappedFile::at(const void* address) {
  const std::lock_guard lock(registry_mutex);
  MappedFile* file = find_watched(address);
  return file ? file->weak_from_this().lock() : nullptr;
}

void MappedFile::handle_faults() {
  handled_in_generation = fork_generation();
  struct sigaction current{};
  sigaction(SIGBUS, nullptr, &current);
  if (current.sa_sigaction == on_bus_error) return;
  struct sigaction ours{};
  ours.sa_sigaction = on_bus_error;
  ours.sa_flags = SA_SIGINFO;
  const std::lock_guard lock(registry_mutex);
  sigaction(SIGBUS, &ours, &current);
  if (current.sa_sigaction != on_bus_error) previous_handler = current;
  passed_on = false;
}

void MappedFile::on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  const bool is_fault = info->si_code == BUS_ADRERR;
  if (const auto file = is_fault ? at(info->si_addr) : nullptr) {
    auto* address = static_cast<std::byte*>(info->si_addr);
    file->changed_ = true;
    if (file->cover_with_zeros(address - reinterpret_cast<std::uintptr_t>(address) % page_size)) {
      if (readings == 0 && on_stray_read) on_stray_read(file);
      return;
    }
  }
  // The handler that we displaced may have displaced us before, and would then hand it back.
  if (passed_on.exchange(true)) {
    std::signal(signal, SIG_DFL);
  } else {
    // A fault goes to it once: faulthandler's does nothing after it has been disabled.
    struct sigaction next = previous_handler;
    if (is_fault) next.sa_flags |= static_cast<int>(SA_RESETHAND);
    sigaction(signal, &next, nullptr);
  }
  if (!is_fault) std::raise(signal);  // a fault recurs by itself
}

bool MappedFile::cover_with_zeros(std::byte* page) {
  const bool is_canary = page == canary_page_.data();
  const size_t size = is_canary ? page_size : end_of(memory_) - page;
  constexpr int kFlags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  if (mmap(page, size, PROT_READ | PROT_WRITE, kFlags, -1, 0) == MAP_FAILED) return false;
  if (!is_canary) has_zeros_ = true;
  return true;
}

MappedFile::Reading::Reading() : count_(readings) {
  if (count_++ == 0 && handled_in_generation != fork_generation()) handle_faults();
}

void MappedFile::look() {
  if (!status_ || removed_) return;
  struct stat now{};
  const auto is_at = [&](const std::string& path) {
    return stat(path.c_str(), &now) == 0 && now.st_ino == status_->st_ino &&
           now.st_dev == status_->st_dev;
  };
  if (!is_at(path_)) {
    const std::string path = current_path(canary_page_.empty() ? memory_ : canary_page_);
    // A file that has been removed or replaced lives on in its mappings, as it was.
    if (!is_at(path)) {
      if (path.ends_with(" (deleted)")) removed_ = true;
      return;
    }
  }
  if (now.st_size != status_->st_size || !same_time(modified(now), modified(*status_))) {
    changed_ = true;
  }
}

FileError MappedFile::error() const {
  return {path_, "it has been cut or written to since it was mapped; read it again"};
}

void MappedFile::refuse() {
  changed_ = true;
  // An empty file in place of the zeros makes each later read fault, and so be refused too.
  if (has_zeros_.exchange(false)) {
    static std::FILE* const empty = std::tmpfile();
    if (!empty || mmap(memory_.data(), memory_.size(), PROT_READ | PROT_WRITE,
                       MAP_FIXED | MAP_SHARED, fileno(empty), 0) == MAP_FAILED) {
      has_zeros_ = true;  // for the next refusal to try again
    }
  }
  throw error();
}

}  // namespace batchloom
