// Mapped files that are cut or written to while they are in use.
//
// Reading past a file's end raises SIGBUS. For the addresses of a `MappedFile`, a handler lays
// zeros there and notes it, so that the read ends, and `FileGuard` refuses what it gave.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "batchloom/core/data_error.h"

namespace batchloom {

// A watch on one mapping, which someone else owns and keeps alive.
class MappedFile : public std::enable_shared_from_this<MappedFile> {
 public:
  // A file that must not be written anew.
  struct Frozen {
    int descriptor;
    int64_t end;   // the byte at which the mapping ends
    bool by_time;  // whether a new modification time is a change too
  };

  // Without `frozen`, its owner may change the file, and only a read past its end is an error.
  MappedFile(std::string path, std::span<std::byte> memory, std::optional<Frozen> frozen);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  // The one whose mapping holds this address, or null.
  static std::shared_ptr<MappedFile> at(const void* address);

  // Called on the faulting thread, after a read outside any `Reading` has been given zeros.
  static inline void (*on_stray_read)(const std::shared_ptr<MappedFile>&) = nullptr;

  // Makes sure that SIGBUS comes here first. Torch's workers and faulthandler take it over.
  static void handle_faults();

  // For as long as one lives, this thread's reads will be checked by whoever made it.
  class Reading {
   public:
    Reading();
    ~Reading() { --count_; }
    Reading(const Reading&) = delete;
    Reading& operator=(const Reading&) = delete;

   private:
    int& count_;  // of those on this thread
  };

  std::span<const std::byte> memory() const { return memory_; }

  // Whether it is known to have changed, which takes no system call. Call it inside a `Reading`.
  bool changed() const {
    return (canary_ && *canary_ != kCanary) || changed_.load(std::memory_order_acquire);
  }

  // Whether `look` compares its modification time, which takes a system call.
  bool watches_time() const { return status_.has_value(); }

  // Asks the file system, which also knows of writes in place and of those from other hosts.
  void look();

  FileError error() const;

  // Throws that error.
  [[noreturn]] void refuse();

 private:
  static constexpr uint64_t kCanary = 0x9d4c'61b7'e05a'f328;

  static void on_bus_error(int signal, siginfo_t* info, void* context);
  bool cover_with_zeros(std::byte* page);  // from there to the mapping's end

  std::string path_;
  std::span<std::byte> memory_;
  std::optional<struct stat> status_;  // as it was mapped, if its time is watched
  // In a private copy of the last page. Linux discards that when the file is cut, as it is by
  // whoever opens it to write it anew, so this shows a rewrite of any size at the cost of a load.
  volatile uint64_t* canary_ = nullptr;
  std::span<std::byte> canary_page_;
  std::atomic<bool> changed_ = false;
  std::atomic<bool> removed_ = false;
  std::atomic<bool> has_zeros_ = false;
};

}  // namespace batchloom
