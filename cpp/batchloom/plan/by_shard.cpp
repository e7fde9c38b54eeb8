#include "batchloom/plan/by_shard.h"

#include <array>
#include <numeric>
#include <stdexcept>

#include "batchloom/plan/shards/tape.h"

namespace batchloom {

// One epoch, as it is laid out for so many hosts. A position is a unit's number in the epoch.
class ByShard::Deal {
 public:
  Deal(const ByShard& plan, Key seed, int64_t epoch, Hosts hosts);

  void select(int64_t batch, Selection& selection) const;
  std::vector<ShardUse> uses(Range batches) const;

 private:
  Range positions_of(Range batches) const;
  Range batches_beside(int64_t batch) const;
  Range turns_of(Range positions, int64_t part) const;
  void add(int64_t batch, int64_t part, Range turns, Selection& selection) const;

  const ByShard& plan_;
  int64_t hosts_;
  std::optional<Blend::Draws> draws_;
  std::vector<Tape> tapes_;  // of each part
};

ByShard::Deal::Deal(const ByShard& plan, Key seed, int64_t epoch, Hosts hosts)
    : plan_(plan), hosts_(hosts.count) {
  const Settings& settings = plan.settings_;
  if (plan.blend_) {
    draws_.emplace(*plan.blend_, seed, epoch);
    const int64_t scale = std::max<int64_t>(plan.contents_->unit().length, std::ssize(plan.parts_));
    if (draws_->most_turns() > INT64_MAX / 4 / scale) {
      throw std::invalid_argument("epoch " + std::to_string(epoch) +
                                  " ends past 2^61 rows or frames in all; use shorter epochs");
    }
  }
  // Where it can be known, a window ends with a step, so that no step needs two windows.
  const auto step = std::min<int128_t>(int128_t{settings.batch_size} * hosts.ranks, INT64_MAX);
  const Tape::Settings tape{settings.shuffle ? settings.window : 1,
                            plan.parts_.size() == 1 ? static_cast<int64_t>(step) : 1,
                            settings.shuffle, draws_.has_value()};
  const Key key = seed.child(draws_ ? kEndlessTapeLabel : epoch);
  for (const Range shards : plan.parts_) {
    tapes_.emplace_back(*plan.contents_, shards, key.child(tapes_.size()), tape);
  }
}

// The last batch stands for what `drop_last` leaves out, too.
Range ByShard::Deal::positions_of(Range batches) const {
  const int64_t size = plan_.settings_.batch_size;
  return {batches.begin * size, batches.end == plan_.steps() ? plan_.units_ : batches.end * size};
}

// All the batches of the host that has this one.
Range ByShard::Deal::batches_beside(int64_t batch) const {
  const auto share = [&](int64_t host) { return even_share(plan_.steps(), hosts_, host); };
  return share(first_failing({0, hosts_}, [&](int64_t host) { return share(host).end <= batch; }));
}

Range ByShard::Deal::turns_of(Range positions, int64_t part) const {
  if (!draws_) return positions;
  return {draws_->turns_before(positions.begin, part), draws_->turns_before(positions.end, part)};
}

void ByShard::Deal::add(int64_t batch, int64_t part, Range turns, Selection& selection) const {
  const Tape& tape = tapes_[part];
  std::array<int64_t, 256> buffer;
  while (turns.size() > 0) {
    auto window = tape.recent(turns.begin);
    if (!window) {
      const Range stretch = turns_of(positions_of(batches_beside(batch)), part);
      window = tape.open(tape.window_at(stretch, turns.begin));
    }
    const int64_t count = std::min(turns.end, window->turns.end) - turns.begin;
    const auto units = std::span(buffer).first(std::min<int64_t>(count, buffer.size()));
    window->read(turns.begin, units);
    window->write(units, selection);
    turns.begin += std::ssize(units);
  }
}

void ByShard::Deal::select(int64_t batch, Selection& selection) const {
  const Uninterrupted uninterrupted;
  const int64_t first = batch * plan_.settings_.batch_size;
  const int64_t count = std::min(plan_.settings_.batch_size, plan_.units_ - first);
  if (!draws_) return add(batch, 0, {first, first + count}, selection);
  // A draw is a part and its turn, in one integer.
  const int64_t parts = std::ssize(tapes_);
  std::vector<int64_t> drawn(count);
  draws_->draw(first, drawn, [&](int64_t part, int64_t turn, std::span<int64_t> values) {
    for (int64_t& value : values) value = turn++ * parts + part;
  });
  for (const int64_t draw : drawn) {
    add(batch, draw % parts, {draw / parts, draw / parts + 1}, selection);
  }
}

std::vector<ShardUse> ByShard::Deal::uses(Range batches) const {
  std::vector<ShardUse> uses;
  while (batches.size() > 0) {
    const Range host = batches_beside(batches.begin);
    const Range own{batches.begin, std::min(batches.end, host.end)};
    for (int64_t part = 0; part < std::ssize(tapes_); ++part) {
      const auto batch_with = [&](int64_t turn) {
        return first_failing({own.begin, own.end - 1}, [&](int64_t batch) {
          return turns_of(positions_of({batch, batch + 1}), part).end <= turn;
        });
      };
      const Range stretch = turns_of(positions_of(host), part);
      for (Range turns = turns_of(positions_of(own), part); turns.size() > 0;) {
        allow_interrupt(std::ssize(uses) << 6 | 63);
        const Range window = tapes_[part].window_at(stretch, turns.begin);
        const Range used{batch_with(turns.begin), batch_with(window.end - 1) + 1};
        for (const int64_t shard : tapes_[part].shards_read(window, turns.begin)) {
          uses.push_back({shard, used});
        }
        turns.begin = window.end;
      }
    }
    batches.begin = own.end;
  }
  return uses;
}

ByShard::ByShard(std::shared_ptr<const ShardContents> contents,
                 std::span<const int64_t> part_shards, std::shared_ptr<const Blend> blend,
                 Settings settings)
    : contents_(std::move(contents)), blend_(std::move(blend)), settings_(settings) {
  for (int64_t first = 0; const int64_t shards : part_shards) {
    parts_.push_back({first, first + shards});
    first += shards;
  }
  const std::span<const int64_t> sizes = contents_->sizes();
  units_ = blend_ ? blend_->size()
                  : divide_up(std::reduce(sizes.begin(), sizes.end()), contents_->unit().length);
}

Schedule ByShard::schedule(Key seed, int64_t epoch) const {
  return sharding().by_host(seed, epoch, {}).schedule;
}

ShardingRules ByShard::sharding() const {
  const bool batched = contents_->holds_batches();
  ShardingRules rules{.drop_last = settings_.drop_last, .uneven = batched, .many_classes = batched};
  if (!batched) {
    rules.lines_in = [this](int64_t step) {
      return std::min(settings_.batch_size, units_ - step * settings_.batch_size);
    };
  }
  rules.by_host = [this](Key seed, int64_t epoch, Hosts hosts) {
    const auto deal = std::make_shared<const Deal>(*this, seed, epoch, hosts);
    return BatchList{[deal](int64_t batch, Selection& out) { deal->select(batch, out); }, steps(),
                     [deal](Range batches) { return deal->uses(batches); }};
  };
  return rules;
}

std::vector<ShapeClass> ByShard::shape_classes() const {
  return contents_->shape_classes(std::min(settings_.batch_size, units_), steps(),
                                  blend_ != nullptr);
}

}  // namespace batchloom
