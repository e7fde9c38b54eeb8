#include "batchloom/run/epoch_ahead.h"
#include "batchloom/run/epoch_stats.h"
#include "bindings/python/gil.h"

namespace batchloom {
namespace {

using namespace py::literals;

py::dict epoch_stats(const Epoch& epoch, int64_t rows,
                     const std::vector<std::tuple<py::object, int64_t, int64_t>>& ragged,
                     const std::vector<int64_t>& part_sizes) {
  std::vector<CountedColumn> columns;
  columns.reserve(ragged.size());
  for (const auto& [lengths, multiple, shift] : ragged) {
    columns.push_back({borrow<int64_t>(lengths), multiple, shift});
  }
  // The call's arguments keep the lengths alive, and they are read-only.
  const EpochStats found =
      without_gil([&] { return count_epoch(epoch, rows, columns, part_sizes); });
  py::list frames;
  for (const auto [real, padded, most, widest] : found.frames) {
    frames.append(py::make_tuple(real, padded, most, widest));
  }
  py::list parts;
  for (const auto& part : found.parts) parts.append(py::make_tuple(part.entries, part.frames));
  py::list classes;
  for (const auto [entries, batches] : found.classes)
    classes.append(py::make_tuple(entries, batches));
  return py::dict("batches"_a = found.batches, "lines"_a = found.lines,
                  "fewest_lines"_a = found.fewest_lines, "most_lines"_a = found.most_lines,
                  "filler"_a = found.filler, "distinct_rows"_a = found.distinct_rows,
                  "frames"_a = frames, "parts"_a = parts, "classes"_a = classes);
}

Selection selection_at(const Epoch& epoch, int64_t step, int64_t rank) {
  if (step < 0 || step >= epoch.steps() || rank < 0 || rank >= epoch.ranks()) {
    throw py::index_error("no such step or rank");
  }
  Selection selection;
  epoch.select(step, rank, selection);
  return selection;
}

// Each shard with the first step that may read it, and the step after the last.
auto needs_of(const Epoch& epoch, int64_t rank, int64_t first_step) {
  if (first_step < 0 || first_step > epoch.steps() || rank < 0 || rank >= epoch.ranks()) {
    throw py::index_error("no such step or rank");
  }
  std::vector<std::tuple<int64_t, int64_t, int64_t>> needs;
  for (const auto& [shard, steps] : without_gil([&] { return epoch.needs(rank, first_step); })) {
    needs.emplace_back(shard, steps.begin, steps.end);
  }
  return needs;
}

// For each class: the most lines, the most entries, and each ragged column's width or None.
py::list shape_classes(const Plan& plan, int64_t ranks, int64_t ragged_columns) {
  py::list classes;
  for (const ShapeClass& each :
       without_gil([&] { return Epoch::shape_classes_for(plan, ranks); })) {
    std::vector<std::optional<int64_t>> widths(ragged_columns);
    for (int64_t column = 0; column < ragged_columns; ++column) {
      if (each.width(column) != PadSpec::kLongest) widths[column] = each.width(column);
    }
    classes.append(py::make_tuple(each.lines, each.entries, widths));
  }
  return classes;
}

using Stages = std::vector<std::tuple<int64_t, int64_t, int64_t>>;
using Shapes = std::vector<std::tuple<int64_t, int64_t, std::vector<int64_t>>>;

// A function that touches no Python object. The caller keeps alive what the plan borrows.
auto epoch_planner(const std::shared_ptr<const Plan>& plan, uint64_t seed, int64_t number,
                   int64_t rank, int64_t ranks, const Stages& earlier, bool by_class,
                   const Shapes& fixed_shapes, int64_t hosts) {
  std::vector<ShapeClass> shapes;
  for (const auto& [lines, entries, widths] : fixed_shapes) {
    shapes.push_back({lines, entries, 0, widths});
  }
  std::vector<StepsAtWorldSize> stages;
  for (const auto& [size, steps, count] : earlier) stages.push_back({size, steps, count});
  return [=] {
    return std::make_shared<Epoch>(plan, seed, number, rank, ranks, stages, by_class, shapes,
                                   hosts);
  };
}

// As a context manager, it gets the reports of the thread that enters it.
struct WatchedProgress {
  Progress progress;
  Progress* outer = nullptr;
};

void bind_planning(py::module_& module) {
  py::classh<EpochAhead>(module, "EpochAhead")
      .def(py::init([](const std::shared_ptr<const Plan>& plan, uint64_t seed, int64_t number,
                       int64_t rank, int64_t ranks, const Stages& earlier, bool by_class,
                       const Shapes& fixed_shapes, int64_t hosts) {
             return std::make_unique<EpochAhead>(epoch_planner(
                 plan, seed, number, rank, ranks, earlier, by_class, fixed_shapes, hosts));
           }),
           py::keep_alive<1, 2>())
      .def(
          "wait", [](const EpochAhead& self) { return without_gil([&] { return self.wait(); }); },
          py::keep_alive<0, 1>());

  py::classh<WatchedProgress>(module, "Progress")
      .def(py::init<>())
      .def("__enter__",
           [](WatchedProgress& self) {
             self.outer = std::exchange(watched_progress, &self.progress);
           })
      .def("__exit__",
           [](WatchedProgress& self, const py::args&) { watched_progress = self.outer; })
      .def_property_readonly("stage",
                             [](const WatchedProgress& self) { return self.progress.stage.load(); })
      .def_property_readonly(
          "share", [](const WatchedProgress& self) { return self.progress.share.load(); });
}

}  // namespace

void bind_epochs(py::module_& module) {
  module.def("steps_for", &Epoch::steps_for, "plan"_a, "ranks"_a, "by_class"_a = false);
  module.def("shape_classes", &shape_classes);

  py::classh<Epoch>(module, "Epoch")
      .def(py::init([](const std::shared_ptr<const Plan>& plan, uint64_t seed, int64_t number,
                       int64_t rank, int64_t ranks, const Stages& earlier, bool by_class,
                       const Shapes& fixed_shapes, int64_t hosts) {
             return without_gil(epoch_planner(plan, seed, number, rank, ranks, earlier, by_class,
                                              fixed_shapes, hosts));
           }),
           "plan"_a, "seed"_a = 0, "number"_a = 0, "rank"_a = 0, "ranks"_a = 1,
           "earlier"_a = py::tuple(), "by_class"_a = false, "fixed_shapes"_a = py::tuple(),
           "hosts"_a = 1, py::keep_alive<1, 2>())
      .def_property_readonly("steps", &Epoch::steps)
      .def("prepare",
           [](const Epoch& self, int64_t step) { without_gil([&] { self.prepare(step); }); })
      .def("needs", &needs_of)
      .def("stats", &epoch_stats, "rows"_a, "ragged"_a, "part_sizes"_a = py::tuple())
      .def("shape_class", [](const Epoch& self, int64_t step,
                             int64_t rank) { return selection_at(self, step, rank).shape_class; })
      .def("rows", [](const Epoch& self, int64_t step, int64_t rank) {
        Selection selection = selection_at(self, step, rank);
        return std::pair(std::move(selection.rows), selection.is_filler(0));
      });
  bind_planning(module);
}

}  // namespace batchloom
