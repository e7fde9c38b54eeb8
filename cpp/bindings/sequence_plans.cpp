// Some of these plans borrow their arrays, which `keep_alive` ties to them.
#include "batchloom/gather/generated.h"
#include "batchloom/plan/buckets.h"
#include "batchloom/plan/listed.h"
#include "batchloom/plan/mixed_buckets.h"
#include "batchloom/plan/mixed_packed.h"
#include "batchloom/plan/packed.h"
#include "batchloom/plan/windows.h"
#include "bindings/python/gil.h"
#include "bindings/spread.h"

namespace batchloom {
namespace {

using namespace py::literals;

// Python has raised "error" by now if anything is too long.
Overlong overlong_of(const std::string& name) {
  if (name == "truncate") return Overlong::truncate;
  if (name == "crop") return Overlong::crop;
  return name == "split" ? Overlong::split : Overlong::skip;
}

Vector<int64_t> count_windows(const Vector<int64_t>& lengths, int64_t limit, int64_t overlap) {
  const OverlongPolicy policy{limit, Overlong::split, overlap};
  Vector<int64_t> counts(lengths.size());
  std::ranges::transform(as_span(lengths), counts.mutable_data(),
                         [&](int64_t length) { return policy.window_count(length); });
  return counts;
}

py::tuple list_windows(const Vector<int64_t>& lengths, int64_t limit, int64_t overlap) {
  const OverlongPolicy policy{limit, Overlong::split, overlap};
  int64_t count = 0;
  for (const int64_t length : as_span(lengths)) count += policy.window_count(length);
  Vector<int64_t> rows(count);
  Vector<int64_t> starts(count);
  int64_t* next_row = rows.mutable_data();
  int64_t* next_start = starts.mutable_data();
  policy.for_each_window(as_span(lengths), [&](int64_t row, Range window) {
    *next_row++ = row;
    *next_start++ = window.begin;
  });
  return py::make_tuple(rows, starts);
}

void bind_buckets(py::module_& module) {
  py::classh<BucketColumn>(module, "BucketColumn")
      .def(py::init([](const py::handle& lengths, int64_t pad_multiple, int64_t budget,
                       int64_t limit, bool like_key) {
             return BucketColumn{borrow<int64_t>(lengths), pad_multiple, budget, limit, like_key};
           }),
           "lengths"_a, "pad_multiple"_a, "budget"_a, "limit"_a, "like_key"_a,
           py::keep_alive<1, 2>());

  py::classh<BucketRules>(module, "BucketRules")
      .def(py::init([](const std::vector<BucketColumn>& columns, int64_t key, int64_t max_rows,
                       const std::vector<int64_t>& boundaries, int64_t bucket_count,
                       int64_t quadratic_length, bool pad_to_boundary, const std::string& overlong,
                       int64_t overlap, bool shuffle, int64_t shards) {
             return BucketRules(
                 columns,
                 BucketSettings{key, max_rows, boundaries, bucket_count, quadratic_length,
                                pad_to_boundary, overlong_of(overlong), overlap, shuffle, shards});
           }),
           "columns"_a, "key"_a, "max_rows"_a, "boundaries"_a, "bucket_count"_a,
           "quadratic_length"_a, "pad_to_boundary"_a, "overlong"_a, "overlap"_a, "shuffle"_a,
           "shards"_a, py::keep_alive<1, 2>());

  module.def("longest_within", [](int64_t budget, int64_t most,
                                  const std::vector<int64_t>& multiples, int64_t quadratic_length) {
    return longest_within(budget, most, multiples, quadratic_length);
  });

  py::classh<Buckets, Plan>(module, "Buckets")
      .def(py::init([](const BucketRules& rules, bool widens, bool recuts) {
             return build<Buckets>(rules, widens, recuts);
           }),
           "rules"_a, "widens"_a = true, "recuts"_a = true, py::keep_alive<1, 2>())
      .def("group_boundaries", &Buckets::group_boundaries)
      .def("buckets", [](const Buckets& self) {
        py::list buckets;
        for (const auto [boundary, rows, batches] : self.buckets()) {
          buckets.append(py::make_tuple(boundary, rows, batches));
        }
        return buckets;
      });

  py::classh<MixedBuckets, Plan>(module, "MixedBuckets")
      .def(py::init([](const BucketRules& rules, const Vector<int64_t>& part_sizes,
                       const Vector<double>& part_weights, const Vector<double>& row_weights,
                       bool by_frames, int64_t batches, const std::string& spread, bool recuts) {
             const MixSettings mix{as_span(part_sizes), as_span(part_weights), as_span(row_weights),
                                   by_frames};
             return build<MixedBuckets>(rules, mix, batches, spread_of(spread), recuts);
           }),
           py::keep_alive<1, 2>())
      .def("boundaries", &MixedBuckets::boundaries)
      .def("part_entries", &MixedBuckets::part_entries);
}

void bind_packing(py::module_& module) {
  py::classh<OverlongPolicy>(module, "OverlongPolicy")
      .def(py::init([](int64_t limit, const std::string& overlong, int64_t overlap) {
        return OverlongPolicy{limit, overlong_of(overlong), overlap};
      }));

  py::classh<Packed, Plan>(module, "Packed")
      .def(py::init([](const py::handle& lengths, OverlongPolicy policy, int64_t batch_size,
                       bool shuffle) {
             return build<Packed>(borrow<int64_t>(lengths), policy, batch_size, shuffle);
           }),
           py::keep_alive<1, 2>());

  py::classh<MixedPacked, Plan>(module, "MixedPacked")
      .def(py::init([](const py::handle& lengths, OverlongPolicy policy, int64_t batch_size,
                       bool shuffle, const Vector<int64_t>& part_sizes,
                       const Vector<double>& weights, int64_t batches, const std::string& spread) {
             return build<MixedPacked>(
                 borrow<int64_t>(lengths), as_span(part_sizes), as_span(weights),
                 MixedPacked::Settings{policy, batch_size, batches, shuffle, spread_of(spread)});
           }),
           py::keep_alive<1, 2>())
      .def("part_entries", &MixedPacked::part_entries);
}

}  // namespace

void bind_sequence_plans(py::module_& module) {
  module.def("count_windows", &count_windows);
  module.def("list_windows", &list_windows);
  bind_buckets(module);
  bind_packing(module);
  bind_chunks(module);
  bind_by_shard(module);

  py::classh<Windows, Plan>(module, "Windows")
      .def(py::init([](const std::shared_ptr<const Plan>& batches, const Vector<int64_t>& counts,
                       int64_t first_start, int64_t stride, const std::vector<int64_t>& lengths,
                       bool pads, const Vector<int64_t>& leads) {
        const std::span early = as_span(leads);
        return build<Windows>(
            batches, as_span(counts),
            Windows::Settings{first_start, stride, lengths, pads, {early.begin(), early.end()}});
      }));

  // A function, because `Kernel` is bound later than the plans and so cannot be a base here.
  module.def("window_starts",
             [] { return std::shared_ptr<Kernel>(std::make_shared<WindowStarts>()); });

  py::classh<Lanes, Plan>(module, "Lanes")
      .def(py::init([](const py::handle& lengths, int64_t lanes, int64_t window, int64_t columns,
                       bool stream, bool shuffle) {
             const Lanes::Settings settings{lanes, window, columns, stream, shuffle};
             return build<Lanes>(borrow<int64_t>(lengths), settings);
           }),
           py::keep_alive<1, 2>());

  py::classh<Listed, Plan>(module, "Listed")
      .def(py::init([](const py::handle& rows, int64_t batch_size,
                       const std::vector<int64_t>& widths, int64_t columns) {
             return std::make_shared<Listed>(borrow<int64_t>(rows), batch_size, widths, columns);
           }),
           "rows"_a, "batch_size"_a, "widths"_a = py::tuple(), "ragged_columns"_a = 0,
           py::keep_alive<1, 2>());

  py::classh<ListedLanes, Plan>(module, "ListedLanes")
      .def(py::init([](const Vector<int64_t>& rows, const Vector<int64_t>& lengths, int64_t lanes,
                       int64_t window, int64_t columns, bool replay) {
        const auto afterwards =
            replay ? LaneSchedule::Afterwards::replay : LaneSchedule::Afterwards::idle;
        return build<ListedLanes>(as_span(rows), as_span(lengths), lanes, window, columns,
                                  afterwards);
      }));
}

}  // namespace batchloom
