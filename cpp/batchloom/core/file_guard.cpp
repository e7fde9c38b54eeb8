#include "batchloom/core/file_guard.h"

#include <algorithm>

namespace batchloom {
namespace {

// Call it inside a `Reading`.
void refuse_if_changed(MappedFile& file) {
  file.look();
  if (file.changed()) file.refuse();
}

}  // namespace

FileGuard::FileGuard(const std::vector<std::shared_ptr<MappedFile>>& files)
    : looks_(std::ranges::count_if(files, &MappedFile::watches_time)) {
  for (const auto& file : files) files_.push_back({file->memory(), file});
  std::ranges::sort(files_, {}, [](const Watched& each) { return each.memory.data(); });
}

void FileGuard::check() const {
  MappedFile::handle_faults();
  const MappedFile::Reading reading;
  for (const Watched& each : files_) refuse_if_changed(*each.file);
}

void FileGuard::check(Sources sources) const {
  std::ranges::sort(sources);
  if (!sources.empty() && sources.front() == nullptr) return check();
  MappedFile::handle_faults();
  const MappedFile::Reading reading;
  auto source = sources.begin();
  for (const auto& [memory, file] : files_) {
    while (source != sources.end() && *source < memory.data()) ++source;
    if (source == sources.end()) break;
    if (*source < memory.data() + memory.size()) refuse_if_changed(*file);
  }
}

}  // namespace batchloom
