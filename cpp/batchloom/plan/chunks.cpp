#include "batchloom/plan/chunks.h"

#include <stdexcept>

#include "batchloom/plan/chunks/line.h"

namespace batchloom {
namespace {

// A child of a pass's key. The parts' orders have the others.
constexpr uint64_t kLineOrder = UINT64_MAX;

}  // namespace

Chunks::Chunks(std::shared_ptr<const Corpora> corpora, std::shared_ptr<const Blend> blend,
               Settings settings)
    : corpora_(std::move(corpora)),
      blend_(std::move(blend)),
      settings_(settings),
      lines_(blend_ ? blend_->size()
                    : divide_up((*corpora_)[0].frames(), settings.length) - settings.skipped) {}

int64_t Chunks::lines_in(int64_t step) const {
  return std::min(settings_.batch_size, lines_ - step * settings_.batch_size);
}

Blend::Draws Chunks::draws(Key seed, int64_t epoch) const {
  Blend::Draws draws(*blend_, seed, epoch);
  if (draws.most_turns() > INT64_MAX / 2 / std::max(settings_.length, corpora_->size())) {
    throw std::invalid_argument("epoch " + std::to_string(epoch) +
                                " of these Chunks ends past 2^62 frames in all; lower num_batches");
  }
  return draws;
}

Corpora::PassName Chunks::name_of(Key seed, const Start& start, int64_t passes) const {
  return {start.part, start.first_pass + passes,
          settings_.shuffle ? std::optional(seed) : std::nullopt};
}

Chunks::Start Chunks::locate(Key seed, int64_t part, int64_t first_pass, int64_t turn) const {
  const int64_t length = settings_.length;
  const int64_t frames = (*corpora_)[part].frames();
  const int64_t passes = turn * length / frames;
  // The lines that lie wholly inside that pass.
  const Range whole{divide_up(passes * frames, length), (passes + 1) * frames / length};
  Start start{part, static_cast<uint64_t>(first_pass), passes, 0,
              2 * (turn - whole.begin) >= whole.size()};
  if (settings_.shuffle && turn < whole.end) {
    const Key key = seed.child(start.first_pass + passes).child(kLineOrder).child(part);
    turn = whole.begin + Permutation(whole.size(), key)[turn - whole.begin];
  }
  start.frame = turn * length - passes * frames;
  return start;
}

void Chunks::add_line(Key seed, const Start& start, Selection& selection) const {
  const int64_t frames = (*corpora_)[start.part].frames();
  const int64_t end = settings_.length + settings_.after;
  if (blend_ || selection.sources.empty()) {
    selection.sources.push_back((*corpora_)[start.part].source());
  }

  // Back to where the shifts begin, or the very first pass.
  const int64_t own = start.passes * frames + start.frame;
  LineCutter line{selection, settings_.before || settings_.after, -std::min(settings_.before, own)};
  const auto add = [&](int64_t row, Range window) { line.add(row, window); };
  do {
    const int64_t passes = (own + line.at) / frames;
    const int64_t frame = (own + line.at) % frames;
    const Corpora::PassName name = name_of(seed, start, passes);
    const Pass pass = corpora_->pass(name);
    // In a neighbouring pass only the start or the end is wanted, which takes no index.
    const Corpora::Index index = passes == start.passes ? corpora_->index(name) : nullptr;
    const Pass::Mark from = frame == 0 ? Pass::Mark{}
                            : index    ? Pass::find(*index, frame)
                                       : pass.find_from_end(frame);
    pass.walk(from, {frame, std::min(frames, frame + end - line.at)}, add);
  } while (blend_ && line.at < end);
  if (start.late) corpora_->index_ahead(name_of(seed, start, start.passes + 1));
}

Schedule Chunks::schedule(Key seed, int64_t epoch) const {
  return [this, seed, epoch, blended = blend_ ? std::optional(draws(seed, epoch)) : std::nullopt](
             int64_t step, Selection& selection) {
    const Uninterrupted uninterrupted;
    const int64_t first = step * settings_.batch_size;
    selection.line_length = settings_.length;
    if (!blended) {
      for (int64_t line = 0; line < lines_in(step); ++line) {
        add_line(seed, locate(seed, 0, epoch, settings_.skipped + first + line), selection);
      }
      return;
    }
    // A draw is a part and its turn, in one integer.
    const int64_t parts = corpora_->size();
    std::vector<int64_t> drawn(settings_.batch_size);
    blended->draw(first, drawn, [&](int64_t part, int64_t turn, std::span<int64_t> values) {
      for (int64_t& value : values) value = turn++ * parts + part;
    });
    for (const int64_t draw : drawn) {
      add_line(seed, locate(seed, draw % parts, settings_.first_pass, draw / parts), selection);
    }
  };
}

void Chunks::prepare(Key seed, int64_t epoch, int64_t step) const {
  const auto index = [&](const Start& start) {
    corpora_->index(name_of(seed, start, start.passes));
  };
  if (!blend_) return index(locate(seed, 0, epoch, 0));
  const Blend::Draws blended = draws(seed, epoch);
  for (int64_t part = 0; part < corpora_->size(); ++part) {
    if (!blend_->draws_from(part)) continue;
    report_progress("shuffling", static_cast<double>(part) / static_cast<double>(corpora_->size()));
    const int64_t turn = blended.turns_before(step * settings_.batch_size, part);
    index(locate(seed, part, settings_.first_pass, turn));
  }
}

ShardingRules Chunks::sharding() const {
  return {.lines_in = [this](int64_t step) { return lines_in(step); }};
}

std::vector<ShapeClass> Chunks::shape_classes() const {
  if (fullest_line_ < 0) {
    int64_t most = 0;
    for (int64_t part = 0; part < corpora_->size() && lines_ > 0; ++part) {
      if (blend_ && !blend_->draws_from(part)) continue;
      const Corpus& corpus = (*corpora_)[part];
      const int64_t passes = blend_ ? settings_.length / corpus.frames() + 2 : 1;  // in one line
      most = std::max(most, corpus.most_sequences(settings_.length, passes));
    }
    fullest_line_ = most;
  }
  const int64_t lines = std::min(settings_.batch_size, lines_);
  return {{lines, lines * fullest_line_, steps(), {settings_.length}}};
}

}  // namespace batchloom
