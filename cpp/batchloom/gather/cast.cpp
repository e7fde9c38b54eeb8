#include "batchloom/gather/cast.h"

#include <algorithm>

#include "batchloom/gather/copy/convert_rows.h"
#include "batchloom/gather/copy/copy_rows.h"

namespace batchloom {

Cast::Cast(std::span<const ArrayView> arrays, ColumnCast cast)
    : ArrayKernel(arrays),
      cast_(std::move(cast)),
      out_bytes_(cast_.converted_bytes(Rows(arrays.front()).row_bytes())) {
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (is_chunk(arrays[i])) conversions_.push_back(cast_.conversions[i]);
  }
  std::vector<int64_t> distinct;
  for (int64_t i = 0; i < std::ssize(chunks()); ++i) {
    const auto alike = [&](int64_t model) {
      return chunks()[model].layout() == chunks()[i].layout() &&
             conversions_[model] == conversions_[i];
    };
    if (std::ranges::none_of(distinct, alike)) distinct.push_back(i);
    models_.push_back(*std::ranges::find_if(distinct, alike));
  }
}

void Cast::fill(const Selection& selection, Range entries, std::span<const Array> arrays) const {
  for (int64_t first = entries.begin; first < entries.end; first += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, entries.end - first);
    convert(std::span(selection.rows).subspan(first, count), arrays[0].memory + first * out_bytes_);
  }
}

// Neighbours in the batch that come from chunks of one model are converted together.
void Cast::convert(std::span<const int64_t> rows, std::byte* out) const {
  const std::byte* sources[kRowsAtOnce];
  const auto convert_run = [&](int64_t model, size_t begin, size_t end) {
    const auto misfit =
        convert_rows(conversions_[model], chunks()[model].layout(),
                     {sources + begin, sources + end}, out + begin * out_bytes_, cached());
    if (misfit) cast_.refuse(rows[begin + misfit->index], *misfit);
  };
  if (chunks().size() == 1) {
    std::ranges::transform(rows, sources,
                           [&only = chunks().front()](int64_t row) { return only.at(row); });
    return convert_run(0, 0, rows.size());
  }
  int64_t models[kRowsAtOnce];
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto [chunk, row] = find(rows[i]);
    sources[i] = chunks()[chunk].at(row);
    models[i] = models_[chunk];
  }
  for (size_t begin = 0, end = 1; begin < rows.size(); begin = end++) {
    while (end < rows.size() && models[end] == models[begin]) ++end;
    convert_run(models[begin], begin, end);
  }
}

}  // namespace batchloom
