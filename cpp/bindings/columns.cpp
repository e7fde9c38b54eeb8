// Columns borrow their arrays. The `Loan` on the Python side keeps them alive.
#include "batchloom/gather/dense.h"
#include "batchloom/gather/graph_layout.h"
#include "batchloom/gather/joined.h"
#include "batchloom/gather/markers.h"
#include "batchloom/gather/ragged.h"
#include "batchloom/gather/segments.h"
#include "bindings/views.h"

namespace batchloom {
namespace {

using namespace py::literals;
using Views = std::vector<ArrayView>;

ArrayView make_view(const py::array& array, const std::vector<std::pair<int64_t, int64_t>>& swapped,
                    bool mapped) {
  ArrayView view = view_of(array);
  for (const auto& [offset, bytes] : swapped) view.swapped.push_back({offset, bytes});
  view.mapped = mapped;
  return view;
}

Spans make_spans(const py::list& offsets) {
  std::vector<std::span<const int64_t>> parts;
  for (const py::handle part : offsets) parts.push_back(borrow<int64_t>(part));
  return Spans(std::move(parts));
}

void bind_graphs(py::module_& module) {
  py::classh<GraphAxis>(module, "GraphAxis")
      .def(py::init<Spans, std::string, std::string, std::optional<int64_t>, int64_t>());
  py::classh<Joined, Column>(module, "Joined")
      .def(py::init<Views, std::string, GraphAxis, std::optional<Spans>>());
  py::classh<GraphCounts, Column>(module, "GraphCounts").def(py::init<GraphAxis, GraphAxis>());
  py::classh<GraphNumbers, Column>(module, "GraphNumbers").def(py::init<GraphAxis>());
  py::classh<GraphMask, Column>(module, "GraphMask").def(py::init<GraphAxis>());
}

}  // namespace

void bind_columns(py::module_& module) {
  py::classh<ArrayView>(module, "ArrayView")
      .def(py::init(&make_view), "array"_a.noconvert(), "swapped"_a, "mapped"_a);
  py::classh<Spans>(module, "Spans").def(py::init(&make_spans));

  py::classh<Column>(module, "Column");
  py::classh<Dense, Column>(module, "Dense")
      .def(py::init([](const Views& parts, const py::object& subset) {
        return subset.is_none() ? Dense(parts) : Dense(parts, borrow<int64_t>(subset));
      }));
  py::classh<Ragged, Column>(module, "Ragged")
      .def(py::init([](const Views& values, const Spans& sequences, const std::string& pad_item,
                       int64_t pad_multiple, bool time_major, int64_t shift, int64_t number) {
        const auto pad = std::as_bytes(std::span(pad_item));
        return Ragged(values, sequences,
                      {{pad.begin(), pad.end()}, pad_multiple, time_major, shift}, number);
      }));
  py::classh<RowNumbers, Column>(module, "RowNumbers").def(py::init<>());
  py::classh<Validity, Column>(module, "Validity").def(py::init<>());
  py::classh<Resets, Column>(module, "Resets").def(py::init<>());
  py::classh<Segments, Column>(module, "Segments").def(py::init<>());
  bind_graphs(module);
}

}  // namespace batchloom
