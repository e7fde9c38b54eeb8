#pragma once

#include <exception>
#include <vector>

#include "batchloom/core/mapped_file.h"

namespace batchloom {

// Refuses what was read from some mapped files, if one of them has changed. Safe to use from
// several threads.
class FileGuard {
 public:
  explicit FileGuard(std::vector<std::shared_ptr<MappedFile>> files) : files_(std::move(files)) {}

  // Throws if a file has been cut or written to. It takes a system call for each file whose time is
  // watched.
  void check() const;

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
  std::vector<std::shared_ptr<MappedFile>> files_;
};

}  // namespace batchloom
