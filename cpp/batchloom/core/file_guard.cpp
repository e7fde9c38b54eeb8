#include "batchloom/core/file_guard.h"

namespace batchloom {

void FileGuard::check() const {
  MappedFile::handle_faults();
  for (const auto& file : files_) file->look();
  const MappedFile::Reading reading;
  for (const auto& file : files_) {
    if (file->changed()) file->refuse();
  }
}

}  // namespace batchloom
