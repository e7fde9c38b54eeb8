#pragma once

#include <exception>
#include <vector>

#include "batchloom/core/mapped_file.h"
#include "batchloom/core/selection.h"

namespace batchloom {

// Refuses what was read from some mapped files, if one of them has changed. Safe to use from
// several threads.
class FileGuard {
 public:
  explicit FileGuard(const std::vector<std::shared_ptr<MappedFile>>& files);

  // How many system calls `check` takes: one for each file whose time is watched.
  int64_t looks() const { return looks_; }

  // Throws if a file has been cut or written to.
  void check() const;

  // The same, for only the files that hold these sources.
  void check(Sources sources) const;

  // Calls `read`, whose result means nothing until a later check. If it fails on a changed file,
  // the error names that.
  template <class Read>
  void reading(const Read& read) const {
    const MappedFile::Reading scope;
    try {
      read();
    } catch (const std::exception&) {
      check();
      throw;
    }
  }

 private:
  struct Watched {
    std::span<const std::byte> memory;  // a copy, so that passing a file over misses no cache
    std::shared_ptr<MappedFile> file;
  };

  std::vector<Watched> files_;  // in the order of their addresses
  int64_t looks_;
};

}  // namespace batchloom
