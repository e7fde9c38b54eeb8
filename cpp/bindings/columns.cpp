// Columns borrow their arrays. The `KeepAlive` on the Python side keeps them alive.
#include "batchloom/gather/dense.h"
#include "batchloom/gather/generated.h"
#include "batchloom/gather/graph_layout.h"
#include "batchloom/gather/joined.h"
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

Offsets make_spans(const py::list& offsets) {
  std::vector<std::span<const int64_t>> parts;
  for (const py::handle part : offsets) parts.push_back(borrow<int64_t>(part));
  return Offsets(std::move(parts));
}

void bind_graphs(py::module_& module) {
  py::classh<GraphAxis>(module, "GraphAxis")
      .def(py::init<Offsets, std::string, std::string, std::optional<int64_t>, int64_t>());
  py::classh<Joined, Kernel>(module, "Joined")
      .def(py::init<Views, std::string, GraphAxis, std::optional<Offsets>>());
  py::classh<GraphCounts, Kernel>(module, "GraphCounts").def(py::init<GraphAxis, GraphAxis>());
  py::classh<GraphNumbers, Kernel>(module, "GraphNumbers").def(py::init<GraphAxis>());
  py::classh<GraphMask, Kernel>(module, "GraphMask").def(py::init<GraphAxis>());
}

}  // namespace

void bind_columns(py::module_& module) {
  py::classh<ArrayView>(module, "ArrayView")
      .def(py::init(&make_view), "array"_a.noconvert(), "swapped"_a, "mapped"_a);
  py::classh<Offsets>(module, "Offsets").def(py::init(&make_spans));

  py::classh<Kernel>(module, "Kernel");
  py::classh<Dense, Kernel>(module, "Dense")
      .def(py::init([](const Views& parts, const py::object& subset) {
        return subset.is_none() ? Dense(parts) : Dense(parts, borrow<int64_t>(subset));
      }));
  py::classh<Ragged, Kernel>(module, "Ragged")
      .def(py::init([](const Views& values, const Offsets& sequences, const std::string& pad_item,
                       int64_t pad_multiple, bool time_major, int64_t shift, int64_t number) {
        const auto pad = std::as_bytes(std::span(pad_item));
        return Ragged(values, sequences,
                      {{pad.begin(), pad.end()}, pad_multiple, time_major, shift}, number);
      }));
  py::classh<RowNumbers, Kernel>(module, "RowNumbers").def(py::init<>());
  py::classh<Validity, Kernel>(module, "Validity").def(py::init<>());
  py::classh<Resets, Kernel>(module, "Resets").def(py::init<>());
  py::classh<Segments, Kernel>(module, "Segments").def(py::init<>());
  bind_graphs(module);
}

}  // namespace batchloom
