#include "batchloom/gather/copy/run_copier.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#include "batchloom/gather/copy/line_copy.h"

namespace batchloom {
namespace {

using Run = RunCopier::Run;

// The part of a later run that is still to be asked for.
class Wanted {
 public:
  Wanted() = default;
  explicit Wanted(const Run& run)
      : first_(run.from), bytes_(std::min(run.bytes, kMostPrefetched)) {}

  BATCHLOOM_INLINE void ask_for_line() {
    if (asked_ < bytes_) __builtin_prefetch(first_ + asked_);
    asked_ += kLine;
  }

  BATCHLOOM_INLINE void ask_for_rest() {
    while (asked_ < bytes_) ask_for_line();
    if (bytes_ > 0) __builtin_prefetch(first_ + bytes_ - 1);
  }

 private:
  const std::byte* first_ = nullptr;
  size_t bytes_ = 0;
  size_t asked_ = 0;
};

template <size_t kVector>
BATCHLOOM_INLINE inline void copy_cached(Run run, Wanted& wanted) {
  if (run.bytes < kLine || run.bytes > kLongRow) {
    std::memcpy(run.to, run.from, run.bytes);
    return;
  }
  const size_t last = run.bytes - kLine;  // it overlaps the one before, so no tail is left
  for (size_t at = 0; at < last; at += kLine) {
    wanted.ask_for_line();
    copy_block<kLine, kVector>(run.from + at, run.to + at);
  }
  copy_block<kLine, kVector>(run.from + last, run.to + last);
}

#if defined(__x86_64__)
[[gnu::target("avx2")]] void stream_avx2(const std::byte* from, std::byte* to, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 32) {
    const __m256i value = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + at));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at), value);
  }
}

[[gnu::target("avx512f")]] void stream_avx512(const std::byte* from, std::byte* to, size_t bytes) {
  for (size_t at = 0; at < bytes; at += 64) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + at), _mm512_loadu_si512(from + at));
  }
}
#endif

// Whole lines go straight to memory, where a plain store would first read the line it replaces.
// Narrow vectors gain nothing by that.
template <size_t kVector>
BATCHLOOM_INLINE inline void copy_streaming(Run run) {
  size_t done = 0;
#if defined(__x86_64__)
  if constexpr (kVector >= 32) {
    const size_t head = -reinterpret_cast<std::uintptr_t>(run.to) % kLine;
    const size_t lines = (run.bytes - head) / kLine * kLine;
    std::memcpy(run.to, run.from, head);
    (kVector == 64 ? stream_avx512 : stream_avx2)(run.from + head, run.to + head, lines);
    done = head + lines;
  }
#endif
  std::memcpy(run.to + done, run.from + done, run.bytes - done);
}

}  // namespace

void RunCopier::flush() {
  if (count_ == 0) return;
  const std::span<const Run> runs(runs_, count_);
  const size_t ahead = rows_ahead(bytes_ / count_);
  for (const Run& run : runs.first(std::min(ahead, count_))) Wanted(run).ask_for_rest();
  vectorised([runs, ahead, array_bytes = array_bytes_](auto width) BATCHLOOM_INLINE {
    for (size_t i = 0; i < runs.size(); ++i) {
      Wanted wanted = i + ahead < runs.size() ? Wanted(runs[i + ahead]) : Wanted();
      if (streams(array_bytes, runs[i].bytes)) {
        copy_streaming<decltype(width)::value>(runs[i]);
      } else {
        copy_cached<decltype(width)::value>(runs[i], wanted);
      }
      wanted.ask_for_rest();
    }
  });
#if defined(__x86_64__)
  // Streaming stores are not ordered by the lock that hands the batch over.
  if (streams(array_bytes_, bytes_)) _mm_sfence();
#endif
  count_ = bytes_ = 0;
}

}  // namespace batchloom
