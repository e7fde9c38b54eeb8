#include <unordered_map>

#include "batchloom/run/sharding.h"

namespace batchloom {

void Sharder::append(std::vector<Run>& runs, Run run) {
  const int64_t first = runs.empty() ? 0 : runs.back().positions.end;
  run.positions = {first, first + run.positions.size()};
  if (run.positions.size() > 0) runs.push_back(run);
}

std::vector<Sharder::Run> Sharder::runs_in(Range positions) const {
  std::vector<Run> found;
  auto run = std::ranges::partition_point(
      runs_, [&](const Run& each) { return each.positions.end <= positions.begin; });
  for (; run != runs_.end() && run->positions.begin < positions.end; ++run) {
    const Range own{std::max(positions.begin, run->positions.begin),
                    std::min(positions.end, run->positions.end)};
    append(found, {own, run->batch + own.begin - run->positions.begin, run->lines});
  }
  return found;
}

Sharder::Run Sharder::run_at(int64_t position) const {
  const Run& run = *std::ranges::partition_point(
      runs_, [&](const Run& each) { return each.positions.end <= position; });
  return {{0, 1}, run.batch + position - run.positions.begin, run.lines};
}

void Sharder::arrange_by_host(Hosts hosts) {
  hosts_ = hosts;
  ranks_ = hosts.count * hosts.ranks;
  append(runs_, {head_, head_.begin, std::nullopt});
  head_ = {};

  const int64_t each = steps() * hosts.ranks;
  std::vector<Run> runs;
  Selection selection;
  for (int64_t host = 0; host < hosts.count; ++host) {
    Range share = even_share(size(), hosts.count, host);
    share.end = std::min(share.end, share.begin + each);
    std::vector<Portion> last;
    if (share.size() < each) {
      const Run spare = run_at(std::max<int64_t>(share.end - 1, 0));
      last = split_last(share.size(), each - share.size(), hosts.ranks, [&] {
        const Run run = run_at(--share.end);
        return run.lines ? Portion{run.batch, *run.lines, 0} : whole_batch(run.batch, selection);
      });
      last.resize(each - share.size(), {spare.batch, {}, 0});
    }
    for (const Run& run : runs_in(share)) append(runs, run);
    for (const Portion& portion : last) append(runs, {{0, 1}, portion.batch, portion.lines});
  }
  runs_ = std::move(runs);
}

void Sharder::advance_hosts(int64_t steps) {
  const int64_t each = size() / hosts_.count;
  std::vector<Run> left;
  for (int64_t first = 0; first < size(); first += each) {
    for (const Run& run : runs_in({first + steps * hosts_.ranks, first + each})) {
      if (!run.lines || run.lines->size() > 0) append(left, run);
    }
  }
  runs_ = std::move(left);
}

// The batches that a host's ranks take from this step on. Positions count from there.
std::vector<Sharder::Run> Sharder::runs_of(int64_t host, int64_t first_step) const {
  const int64_t each = steps() * hosts_.ranks;
  const Range wanted{first_step * hosts_.ranks, each};
  if (!runs_.empty()) return runs_in({host * each + wanted.begin, host * each + wanted.end});
  std::vector<Run> runs;
  for (int64_t own = wanted.begin; own < wanted.end; ++own) {
    const int64_t batch = place(own / hosts_.ranks, host * hosts_.ranks + own % hosts_.ranks).batch;
    if (!runs.empty() && runs.back().batch + runs.back().positions.size() == batch) {
      ++runs.back().positions.end;
    } else {
      append(runs, {{0, 1}, batch, std::nullopt});
    }
  }
  return runs;
}

std::vector<ShardUse> Sharder::needs(int64_t rank, int64_t first_step) const {
  if (!uses_) return {};
  std::vector<ShardUse> uses;
  for (const Run& run : runs_of(rank / hosts_.ranks, first_step)) {
    const int64_t lead = run.positions.begin - run.batch;
    for (const auto& [shard, batches] : uses_({run.batch, run.batch + run.positions.size()})) {
      uses.push_back({shard,
                      {first_step + (batches.begin + lead) / hosts_.ranks,
                       first_step + divide_up(batches.end + lead, hosts_.ranks)}});
    }
  }
  std::ranges::sort(uses, {},
                    [](const ShardUse& use) { return std::pair(use.during.begin, use.shard); });

  // Uses of one shard that touch become one.
  std::vector<ShardUse> needs;
  std::unordered_map<int64_t, size_t> latest;
  for (const ShardUse& use : uses) {
    const auto known = latest.find(use.shard);
    if (known != latest.end() && needs[known->second].during.end >= use.during.begin) {
      int64_t& end = needs[known->second].during.end;
      end = std::max(end, use.during.end);
    } else {
      latest[use.shard] = needs.size();
      needs.push_back(use);
    }
  }
  return needs;
}

}  // namespace batchloom
