#include "batchloom/core/file_guard.h"

#include <algorithm>

namespace batchloom {

FileGuard::FileGuard(std::vector<std::shared_ptr<MappedFile>> files) : files_(std::move(files)) {
  for (const auto& file : files_) {
    if (file->watches_time()) timed_.push_back({file->memory(), file.get()});
  }
  std::ranges::sort(timed_, {}, [](const Timed& timed) { return timed.memory.data(); });
}

void FileGuard::check() const {
  for (const Timed& timed : timed_) timed.file->look();
  refuse_changed();
}

void FileGuard::check(Sources sources) const {
  std::ranges::sort(sources);
  if (!sources.empty() && sources.front() == nullptr) return check();
  auto source = sources.begin();
  for (const auto& [memory, file] : timed_) {
    while (source != sources.end() && *source < memory.data()) ++source;
    if (source == sources.end()) break;
    if (*source < memory.data() + memory.size()) file->look();
  }
  refuse_changed();
}

void FileGuard::refuse_changed() const {
  MappedFile::handle_faults();
  const MappedFile::Reading reading;
  for (const auto& file : files_) {
    if (file->changed()) file->refuse();
  }
}

}  // namespace batchloom
