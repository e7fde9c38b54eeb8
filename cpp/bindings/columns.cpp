#include "batchloom/gather/dense.h"
#include "batchloom/gather/row_numbers.h"
#include "bindings/bindings.h"

namespace batchloom {
namespace {

// Borrows the array: whoever runs a stream over the view keeps the array alive.
ArrayView view_of(const py::array& array, const std::vector<std::pair<int64_t, int64_t>>& swapped) {
  ArrayView view{.data = static_cast<const std::byte*>(array.data()),
                 .shape = {array.shape(), array.shape() + array.ndim()},
                 .strides = {array.strides(), array.strides() + array.ndim()},
                 .item_bytes = array.itemsize(),
                 .swapped = {}};
  for (const auto& [offset, bytes] : swapped) view.swapped.push_back({offset, bytes});
  return view;
}

}  // namespace

void bind_columns(py::module_& module) {
  py::classh<ArrayView>(module, "ArrayView")
      .def(py::init(&view_of), py::arg("array").noconvert(), py::arg("swapped"));

  py::classh<Column>(module, "Column");
  py::classh<Dense, Column>(module, "Dense").def(py::init<std::vector<ArrayView>>());
  py::classh<RowNumbers, Column>(module, "RowNumbers").def(py::init<>());
}

}  // namespace batchloom
