#include "batchloom/gather/cast.h"

#include <algorithm>

#include "batchloom/gather/copy/convert_rows.h"
#include "batchloom/gather/copy/copy_rows.h"

namespace batchloom {

Cast::Cast(std::span<const ArrayView> chunks, ColumnCast cast)
    : chunks_(chunks.begin(), chunks.end()),
      cast_(std::move(cast)),
      shape_(chunks.front().shape),
      out_bytes_(cast_.converted_bytes(chunks_.front().row_bytes())) {
  std::vector<int64_t> distinct;
  int64_t uncached = -kStaysCached;
  for (int64_t i = 0; i < std::ssize(chunks); ++i) {
    const auto alike = [&](int64_t model) {
      return chunks_[model].layout() == chunks_[i].layout() &&
             cast_.conversions[model] == cast_.conversions[i];
    };
    if (std::ranges::none_of(distinct, alike)) distinct.push_back(i);
    models_.push_back(*std::ranges::find_if(distinct, alike));
    index_.append(chunks[i].shape.front());
    if (uncached <= 0) uncached += chunks[i].shape.front() * chunks_[i].row_bytes();
  }
  cached_ = uncached <= 0;
}

void Cast::measure(const Selection& selection, std::span<Array> arrays) const {
  arrays[0].shape = shape_;
  arrays[0].shape.front() = selection.size();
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
        convert_rows(cast_.conversions[model], chunks_[model].layout(),
                     {sources + begin, sources + end}, out + begin * out_bytes_, cached_);
    if (misfit) cast_.refuse(rows[begin + misfit->index], *misfit);
  };
  if (chunks_.size() == 1) {
    std::ranges::transform(rows, sources,
                           [&only = chunks_.front()](int64_t row) { return only.at(row); });
    return convert_run(0, 0, rows.size());
  }
  int64_t models[kRowsAtOnce];
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto [chunk, row] = index_.find(rows[i]);
    sources[i] = chunks_[chunk].at(row);
    models[i] = models_[chunk];
  }
  for (size_t begin = 0, end = 1; begin < rows.size(); begin = end++) {
    while (end < rows.size() && models[end] == models[begin]) ++end;
    convert_run(models[begin], begin, end);
  }
}

bool Cast::mapped() const { return std::ranges::any_of(chunks_, &Rows::mapped); }

void Cast::read_ahead(Range rows) const {
  index_.for_each_chunk(rows, [&](int64_t chunk, Range own) { chunks_[chunk].read_ahead(own); });
}

}  // namespace batchloom
