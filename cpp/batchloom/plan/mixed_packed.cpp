#include "batchloom/plan/mixed_packed.h"

namespace batchloom {
namespace {

enum Purpose { kPasses, kCrops };
enum PassPurpose { kPools, kWithinLines };

}  // namespace

MixedPacked::MixedPacked(std::span<const int64_t> lengths, std::span<const int64_t> part_sizes,
                         std::span<const double> weights, Settings settings)
    : lengths_(lengths),
      settings_(settings),
      mixer_(weights, settings.batches * settings.batch_size, settings.spread, settings.batch_size),
      entries_(lengths, settings.policy) {
  pooled_.reserve(entries_.size());
  slots_.reserve(entries_.size());
  std::vector<int64_t> part_lines;
  for (int64_t part = 0, first = 0; part < std::ssize(part_sizes); first += part_sizes[part++]) {
    const Range rows{first, first + (weights[part] > 0 ? part_sizes[part] : 0)};
    const int64_t lines_before = line_count();
    add_part(rows);
    part_lines.push_back(line_count() - lines_before);
    part_entries_.push_back(entries_.of(rows).size());
  }
  queues_.emplace(part_lines, settings.shuffle);
}

void MixedPacked::add_part(Range rows) {
  const Range entries = entries_.of(rows);
  if (entries.size() == 0) return;
  const int64_t first = std::ssize(slots_);

  // A slot has room for its entry, and for an equal share of what its line has left.
  Positions entry_in;
  Positions sizes;
  Positions rooms;
  {
    const LineBins lines = entries_.pack(rows);
    entry_in = lines.fill(std::nullopt);
    sizes.resize(entries.size());
    rooms.resize(entries.size());
    for (int64_t line = 0; line < lines.count(); ++line) {
      note_turn("measuring the lines", line, lines.count());
      const Range slots = lines.slots(line);
      int64_t left = settings_.policy.limit;
      for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
        left -= sizes[slot] = position(entries_[entries.begin + entry_in[slot]].frames.size());
      }
      for (int64_t slot = slots.begin; slot < slots.end; ++slot) {
        rooms[slot] = position(sizes[slot] + left / slots.size());
      }
      line_starts_.push_back(position(first + slots.end));
    }
  }

  Positions by_size = first_positions(entries.size());
  sort_by(by_size, settings_.policy.limit, [&](uint32_t slot) -> int64_t { return sizes[slot]; });
  slots_.resize(first + entries.size());
  uint32_t least_room = UINT32_MAX;  // in the last pool
  for (const uint32_t slot : by_size) {
    allow_interrupt(std::ssize(pooled_));
    if (sizes[slot] > least_room) {
      pool_starts_.push_back(position(std::ssize(pooled_)));
      least_room = UINT32_MAX;
    }
    least_room = std::min(least_room, rooms[slot]);
    slots_[first + slot] = position(std::ssize(pooled_));
    pooled_.push_back(position(entries.begin + entry_in[slot]));
  }
  pool_starts_.push_back(position(std::ssize(pooled_)));
}

void MixedPacked::fill_line(Key pass_key, int64_t line, std::vector<PackedEntry>& entries) const {
  entries.clear();
  for (int64_t slot = line_starts_[line]; slot < line_starts_[line + 1]; ++slot) {
    int64_t entry = slots_[slot];
    if (settings_.shuffle) {
      const auto next_pool = std::ranges::upper_bound(pool_starts_, entry);
      const Range pool{next_pool[-1], *next_pool};
      const Permutation trades(pool.size(), pass_key.child(kPools).child(pool.begin));
      entry = pool.begin + trades[entry - pool.begin];
    }
    entries.push_back(entries_[pooled_[entry]]);
  }
  if (settings_.shuffle) shuffle(std::span(entries), pass_key.child(kWithinLines).child(line));
}

Schedule MixedPacked::schedule(Key seed, int64_t epoch) const {
  require_countable(epoch, settings_.batches * settings_.batch_size);
  return [this, epoch, keys = MixKeys(seed, settings_.shuffle)](int64_t step,
                                                                Selection& selection) {
    // A draw is a line and the number of its part's pass, in one integer.
    const int64_t lines = line_count();
    const auto read = [&](int64_t part, int64_t turn, std::span<int64_t> draws) {
      queues_->read(keys.queues, part, turn, draws);
      for (int64_t& draw : draws) {
        draw += turn++ / queues_->rows(part).size() % (INT64_MAX / lines) * lines;
      }
    };
    std::vector<int64_t> draws(settings_.batch_size);
    mixer_.draw(keys.turns, epoch, step * settings_.batch_size, draws, read);

    selection.line_length = settings_.policy.limit;
    std::vector<PackedEntry> entries;
    for (int64_t line = 0; line < settings_.batch_size; ++line) {
      fill_line(keys.other.child(kPasses).child(draws[line] / lines), draws[line] % lines, entries);
      for (const PackedEntry& entry : entries) append(selection, line, entry);
    }
    settings_.policy.crop(lengths_, keys.other.child(kCrops).child(epoch).child(step), selection);
  };
}

std::vector<ShapeClass> MixedPacked::shape_classes() const {
  // A batch may cross from one pass over a part into the next, and so hold a line more than once.
  const int64_t lines = settings_.batch_size;
  Indices entries;
  for (int64_t part = 0; part < std::ssize(part_entries_); ++part) {
    const Range own = queues_->rows(part);
    if (own.size() == 0) continue;
    const int64_t repeats = std::min(lines, divide_up(lines - 1, own.size()) + 1);
    for (int64_t line = own.begin; line < own.end; ++line) {
      entries.insert(entries.end(), repeats, line_starts_[line + 1] - line_starts_[line]);
    }
  }
  const auto fullest = entries.begin() + std::min<int64_t>(lines, std::ssize(entries));
  std::ranges::nth_element(entries, fullest, std::greater{});
  return {{lines, std::reduce(entries.begin(), fullest), steps(), {settings_.policy.limit}}};
}

}  // namespace batchloom
