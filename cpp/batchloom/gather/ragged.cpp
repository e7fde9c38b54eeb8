#include "batchloom/gather/ragged.h"

#include <cstring>

#include "batchloom/gather/copy/convert_rows.h"
#include "batchloom/gather/copy/copy_rows.h"
#include "batchloom/gather/copy/line_copy.h"
#include "batchloom/gather/copy/run_copier.h"

namespace batchloom {
namespace {

// Beyond every sequence and window, and small enough that no sum overflows.
constexpr int64_t kFarthestShift = int64_t{1} << 60;
constexpr int64_t kWorkToDecode = 1 << 20;

// Writes `count` values of a mask, of which those in `real` are true.
void write_mask(std::byte* out, int64_t stride, int64_t count, Range real) {
  if (stride == 1) {
    std::memset(out, 0, count);
    std::memset(out + real.begin, 1, real.size());
  } else {
    for (int64_t i = 0; i < count; ++i)
      out[i * stride] = std::byte{real.begin <= i && i < real.end};
  }
}

}  // namespace

Ragged::Ragged(std::span<const ArrayView> values, std::shared_ptr<const Offsets> sequences,
               RaggedOptions options, int64_t number)
    : chunks_(values.begin(), values.end()),
      sequences_(std::move(sequences)),
      options_(std::move(options)),
      number_(number),
      frame_shape_(values.front().shape.begin() + 1, values.front().shape.end()),
      frame_bytes_(options_.cast ? options_.cast->converted_bytes(chunks_.front().row_bytes())
                                 : chunks_.front().row_bytes()),
      pads_with_zeros_(
          std::ranges::all_of(options_.pad_item, [](std::byte b) { return b == std::byte{0}; })) {
  options_.shift = std::clamp(options_.shift, -kFarthestShift, kFarthestShift);
}

Ragged Ragged::decoded_by(std::shared_ptr<const FrameDecoder> decoder) const {
  Ragged kernel = *this;
  kernel.decoder_ = std::move(decoder);
  return kernel;
}

void Ragged::measure(const Selection& selection, std::span<Array> arrays) const {
  if (options_.pad_left && (selection.packed() || !selection.resets.empty())) {
    throw DataError(DataError::Kind::value,
                    sequences_->column() +
                        ": pad_side='left' has no meaning under a plan that packs sequences or "
                        "walks them in lanes; use replace(pad_side='right')");
  }
  const auto length_of = [&](int64_t row) { return sequences_->size_of(row); };
  const int64_t width = selection.width(number_, options_.pad_multiple, length_of);
  std::vector<int64_t>& shape = arrays[0].shape;
  shape = {selection.lines(), width};
  if (options_.time_major) std::swap(shape[0], shape[1]);
  if (options_.mask) arrays[2].shape = shape;
  shape.insert(shape.end(), frame_shape_.begin(), frame_shape_.end());
  arrays[1].shape = {selection.size()};
  if (decoder_) arrays[0].unfinished.assign(selection.size(), false);
}

Ragged::Cut Ragged::cut(const Selection& selection, int64_t entry) const {
  const auto [chunk, sequence] = sequences_->find(selection.rows[entry]);
  const int64_t start = sequence.begin;
  const int64_t whole = sequence.size();
  const Range window = selection.frames(entry, number_, whole);
  const int64_t shift = options_.shift;
  const int64_t first = std::clamp<int64_t>(window.begin + shift, 0, whole);
  const int64_t last = std::clamp<int64_t>(window.end + shift, 0, whole);
  const int64_t lead = std::clamp<int64_t>(-(window.begin + shift), 0, window.size());
  return {&chunks_[chunk], {start + first, start + last}, lead, window.size()};
}

void Ragged::fill(const Selection& selection, Range entries, std::span<const Array> arrays) const {
  if (entries.size() > 0) write(selection, entries, arrays, Stage::fill);
}

void Ragged::finish(const Selection& selection, std::span<const Array> arrays) const {
  for (int64_t entry = 0; decoder_ && entry < selection.size(); ++entry) {
    if (arrays[0].unfinished[entry]) write(selection, {entry, entry + 1}, arrays, Stage::finish);
  }
}

int64_t Ragged::extra_work_per_entry() const { return decoder_ ? kWorkToDecode : 0; }

void Ragged::write(const Selection& selection, Range entries, std::span<const Array> arrays,
                   Stage stage) const {
  if (options_.shift != 0 && !selection.stretches.empty()) {
    fill_across_seams(selection, entries, arrays, stage);
  } else if (options_.cast || options_.pad_left || options_.mask || selection.overhangs ||
             decoder_) {
    fill_entries<false>(selection, entries, arrays, stage);
  } else {
    fill_entries<true>(selection, entries, arrays, stage);
  }
}

// Compiled twice, so that a column with none of those options pays nothing for them.
template <bool kPlain>
void Ragged::fill_entries(const Selection& selection, Range entries, std::span<const Array> arrays,
                          Stage stage) const {
  const int64_t width = arrays[0].shape[options_.time_major ? 0 : 1];
  const int64_t line_stride = options_.time_major ? frame_bytes_ : width * frame_bytes_;
  const int64_t stride = options_.time_major ? selection.lines() * frame_bytes_ : frame_bytes_;
  RunCopier copier(selection.lines() * width * frame_bytes_);
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    const Cut own = cut(selection, entry);
    auto [frames, source, shifted_in, length] = own;
    const Place place = selection.packed() ? selection.places[entry] : Place{entry, 0};
    if (length > width - place.frame) sequences_->refuse_change(selection.rows[entry]);
    const int64_t room = selection.ends_line(entry) ? width - place.frame : length;
    const int64_t lead = shifted_in + (!kPlain && options_.pad_left ? room - length : 0);
    std::byte* out = arrays[0].memory + place.line * line_stride + place.frame * stride;
    pad(out, stride, lead);
    if (!kPlain && options_.cast) {
      if (entry + 1 < entries.end) {
        const Cut next = cut(selection, entry + 1);
        if (next.frames->contiguous())
          prefetch_start(next.frames->at(next.source.begin),
                         next.source.size() * next.frames->row_bytes());
      }
      convert(selection.rows[entry], own, out + lead * stride, stride);
    } else if (!kPlain && decoder_) {
      const int64_t missing = decode(selection.rows[entry], source, out + lead * stride, stride,
                                     stage, arrays[0].unfinished[entry]);
      source.end -= missing;
      length -= missing;
    } else {
      copier.add(*frames, source, out + lead * stride, stride);
    }
    pad(out + (lead + source.size()) * stride, stride, room - lead - source.size());
    arrays[1].data<int64_t>()[entry] = !kPlain && selection.overhangs ? source.size() : length;
    if (!kPlain && options_.mask) {
      const int64_t step = options_.time_major ? selection.lines() : 1;
      const int64_t first = place.line * (options_.time_major ? 1 : width) + place.frame * step;
      write_mask(arrays[2].memory + first, step, room, {lead, lead + source.size()});
    }
  }
  copier.flush();
}

// A shifted column under a plan that cuts a stream: an entry's frames may come from other rows.
void Ragged::fill_across_seams(const Selection& selection, Range entries,
                               std::span<const Array> arrays, Stage stage) const {
  const int64_t width = selection.line_length;
  const int64_t step = options_.time_major ? selection.lines() : 1;  // in frames
  const int64_t stride = step * frame_bytes_;
  RunCopier copier(selection.lines() * width * frame_bytes_);
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    const int64_t line = selection.places[entry].line;
    const int64_t frame = selection.places[entry].frame;
    const int64_t length = selection.windows[entry].size();
    const int64_t room = selection.ends_line(entry) ? width - frame : length;
    const int64_t first = line * (options_.time_major ? 1 : width) + frame * step;
    std::byte* out = arrays[0].memory + first * frame_bytes_;

    const int64_t wanted = frame + options_.shift;
    auto stretch = std::ranges::partition_point(selection.stretches, [&](const Stretch& each) {
      return std::pair(each.place.line, each.place.frame + each.frames.size()) <=
             std::pair(line, wanted);
    });
    Range real;  // of the entry's frames; the stream has no gaps, but it begins and ends
    for (; stretch != selection.stretches.end() && stretch->place.line == line; ++stretch) {
      const int64_t at = stretch->place.frame - wanted;
      const Range own{std::max<int64_t>(at, 0), std::min(at + stretch->frames.size(), length)};
      if (own.size() <= 0) break;
      real = {real.size() > 0 ? real.begin : own.begin, own.end};
      const auto [chunk, sequence] = sequences_->find(stretch->row);
      if (stretch->frames.end > sequence.size()) sequences_->refuse_change(stretch->row);
      const int64_t start = sequence.begin + stretch->frames.begin + own.begin - at;
      const Cut piece{&chunks_[chunk], {start, start + own.size()}, 0, own.size()};
      if (options_.cast) {
        convert(stretch->row, piece, out + own.begin * stride, stride);
      } else if (decoder_) {
        decode(stretch->row, piece.source, out + own.begin * stride, stride, stage,
               arrays[0].unfinished[entry]);
      } else {
        copier.add(*piece.frames, piece.source, out + own.begin * stride, stride);
      }
    }
    pad(out, stride, real.begin);
    pad(out + real.end * stride, stride, room - real.end);
    arrays[1].data<int64_t>()[entry] = length;
    if (options_.mask) write_mask(arrays[2].memory + first, step, room, real);
  }
  copier.flush();
}

// Returns how many of the frames the row lacks.
int64_t Ragged::decode(int64_t row, Range source, std::byte* out, int64_t stride, Stage stage,
                       std::uint8_t& unfinished) const {
  if (source.size() == 0) return 0;
  const int64_t start = sequences_->find(row).values.begin;
  const Range frames{source.begin - start, source.end - start};
  if (stage == Stage::finish) return frames.size() - decoder_->decode(row, frames, out, stride);
  const std::optional<int64_t> found = decoder_->try_decode(row, frames, out, stride);
  if (!found) unfinished = true;
  return frames.size() - found.value_or(0);
}

void Ragged::convert(int64_t row, const Cut& cut, std::byte* out, int64_t stride) const {
  const Conversion& conversion = options_.cast->conversions[cut.frames - chunks_.data()];
  const auto misfit = convert_rows(conversion, *cut.frames, cut.source, out, stride);
  if (misfit) options_.cast->refuse(row, *misfit);
}

void Ragged::pad(std::byte* out, int64_t stride, int64_t frames) const {
  if (frames == 0 || frame_bytes_ == 0) return;
  const bool contiguous = stride == frame_bytes_;
  const int64_t bytes = contiguous ? frames * frame_bytes_ : frame_bytes_;
  if (pads_with_zeros_) {
    std::memset(out, 0, bytes);
  } else {
    int64_t done = std::ssize(options_.pad_item);
    std::memcpy(out, options_.pad_item.data(), done);
    for (; done < bytes; done *= 2) std::memcpy(out + done, out, std::min(done, bytes - done));
  }
  if (!contiguous && frames > 1) copy_spaced(out, 0, out + stride, stride, frames - 1, bytes);
}

bool Ragged::mapped() const {
  return sequences_->mapped() || std::ranges::any_of(chunks_, &Rows::mapped);
}

void Ragged::add_sources(const Selection& selection, Sources& sources) const {
  if (decoder_) return Kernel::add_sources(selection, sources);
  int64_t last = -1;  // the sequences of a line often share their chunk
  const auto add = [&](int64_t row) {
    const int64_t chunk = sequences_->chunk_of(row);
    if (chunk == last) return;
    last = chunk;
    sources.push_back(sequences_->chunk(chunk).offsets);
    sources.push_back(chunks_[chunk].at(0));
  };
  for (const int64_t row : selection.rows) add(row);
  for (const Stretch& stretch : selection.stretches) add(stretch.row);
}

void Ragged::read_ahead(Range rows) const {
  sequences_->for_each_chunk(rows,
                             [&](int64_t chunk, Range own) { chunks_[chunk].read_ahead(own); });
}

}  // namespace batchloom
