#include "batchloom/run/epoch_stats.h"
#include "bindings/python/gil.h"

namespace batchloom {
namespace {

using namespace py::literals;

py::dict epoch_stats(const Epoch& epoch, int64_t rows,
                     const std::vector<std::pair<py::object, int64_t>>& ragged) {
  std::vector<CountedColumn> columns;
  for (const auto& [lengths, multiple] : ragged) {
    columns.push_back({borrow<int64_t>(lengths), multiple});
  }
  // The call's arguments keep the lengths alive, and they are read-only.
  const EpochStats found = without_gil([&] { return count_epoch(epoch, rows, columns); });
  py::list frames;
  for (const auto [real, padded, most, widest] : found.frames) {
    frames.append(py::make_tuple(real, padded, most, widest));
  }
  return py::dict("batches"_a = found.batches, "lines"_a = found.lines,
                  "fewest_lines"_a = found.fewest_lines, "most_lines"_a = found.most_lines,
                  "filler"_a = found.filler, "distinct_rows"_a = found.distinct_rows,
                  "frames"_a = frames);
}

}  // namespace

void bind_epochs(py::module_& module) {
  module.def("steps_for", &Epoch::steps_for);

  py::classh<Epoch>(module, "Epoch")
      .def(py::init([](const std::shared_ptr<const Plan>& plan, uint64_t seed, int64_t number,
                       int64_t rank, int64_t ranks,
                       const std::vector<std::pair<int64_t, int64_t>>& earlier) {
             std::vector<StepsAtWorldSize> stages;
             for (const auto& [size, steps] : earlier) stages.push_back({size, steps});
             return build<Epoch>(plan, seed, number, rank, ranks, stages);
           }),
           "plan"_a, "seed"_a = 0, "number"_a = 0, "rank"_a = 0, "ranks"_a = 1,
           "earlier"_a = py::tuple(), py::keep_alive<1, 2>())
      .def_property_readonly("steps", &Epoch::steps)
      .def("stats", &epoch_stats)
      .def("rows", [](const Epoch& self, int64_t step, int64_t rank) {
        if (step < 0 || step >= self.steps() || rank < 0 || rank >= self.ranks()) {
          throw py::index_error("no such step or rank");
        }
        Selection selection;
        self.select(step, rank, selection);
        return std::pair(std::move(selection.rows), selection.is_filler(0));
      });
}

}  // namespace batchloom
