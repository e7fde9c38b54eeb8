#pragma once

#include <exception>
#include <vector>

#include "batchloom/core/mapped_file.h"

namespace batchloom {

// Refuses what was read from some mapped files, if one of them has changed. Safe to use from
// several threads.
class FileGuard {
 public:
  explicit FileGuard(std::vector<std::shared_ptr<MappedFile>> files);

  // Throws if a file has been cut or rewritten. For writes in place it asks the file system. If it
  // watches the times of many files, it asks only as often as takes a thirtieth of the time.
  void check() const;

  // As `check`, but it always asks.
  void check_thoroughly() const;

  // Calls `read`, whose result means nothing until a later check. If it fails on a changed file,
  // the error names that.
  template <class Read>
  void reading(const Read& read) const {
    const MappedFile::Reading scope;
    try {
      read();
    } catch (const std::exception&) {
      check_thoroughly();
      throw;
    }
  }

 private:
  void look() const;
  void refuse_changed() const;

  std::vector<std::shared_ptr<MappedFile>> files_;
  bool always_looks_;
  mutable std::atomic<int64_t> next_look_ = 0;  // in nanoseconds
  mutable std::atomic<int64_t> quickest_look_ = 0;
};

}  // namespace batchloom
