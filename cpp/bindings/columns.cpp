// Kernels borrow their arrays. The `KeepAlive` on the Python side keeps them alive.
#include <bit>

#include "batchloom/gather/cast.h"
#include "batchloom/gather/copy/convert_rows.h"
#include "batchloom/gather/dense.h"
#include "batchloom/gather/generated.h"
#include "batchloom/gather/graph_layout.h"
#include "batchloom/gather/joined.h"
#include "batchloom/gather/ragged.h"
#include "batchloom/gather/segments.h"
#include "bindings/frame_decoder.h"
#include "bindings/views.h"

namespace batchloom {
namespace {

using namespace py::literals;
using SharedOffsets = std::shared_ptr<const Offsets>;
using Views = std::vector<ArrayView>;

ArrayView make_view(const py::array& array, const std::vector<std::pair<int64_t, int64_t>>& swapped,
                    bool mapped) {
  ArrayView view = view_of(array);
  for (const auto& [offset, bytes] : swapped) view.swapped.push_back({offset, bytes});
  view.mapped = mapped;
  return view;
}

// Of contiguous int32 or int64 offsets. With `value_bytes` they are byte positions.
OffsetArray make_offset_array(const ArrayView& view, int64_t values, uint64_t value_bytes) {
  using enum OffsetArray::Form;
  const int64_t size = view.shape.front();
  if (value_bytes > 0) {
    return {view.data, byte_positions, size, values, view.mapped, std::countr_zero(value_bytes)};
  }
  return {view.data, view.item_bytes == 8 ? int64 : int32, size - 1, values, view.mapped};
}

ColumnCast make_cast(std::string column, const std::vector<std::string>& sources,
                     const std::string& dtype) {
  ColumnCast cast{std::move(column), {}};
  for (const std::string& source : sources) {
    cast.conversions.emplace_back(NumberType::named(source), NumberType::named(dtype));
  }
  return cast;
}

// Converts a vector into `out`, which has its length and any stride.
void convert(const ArrayView& values, const std::string& source, const std::string& dtype,
             py::array out) {
  const Conversion conversion(NumberType::named(source), NumberType::named(dtype));
  auto* first = static_cast<std::byte*>(out.mutable_data());
  if (const auto misfit =
          convert_rows(conversion, Rows(values), {0, out.size()}, first, out.strides(0))) {
    throw py::value_error(ColumnCast::describe(misfit->index, *misfit, conversion.to()));
  }
}

void bind_graphs(py::module_& module) {
  py::classh<GraphAxis>(module, "GraphAxis")
      .def(py::init<SharedOffsets, std::string, std::string, std::optional<int64_t>, int64_t>());
  py::classh<Joined, Kernel>(module, "Joined")
      .def(py::init<Views, std::string, GraphAxis, SharedOffsets>())
      .def("check_indices", &Joined::check_indices);
  py::classh<GraphCounts, Kernel>(module, "GraphCounts").def(py::init<GraphAxis, GraphAxis>());
  py::classh<GraphNumbers, Kernel>(module, "GraphNumbers").def(py::init<GraphAxis>());
  py::classh<GraphMask, Kernel>(module, "GraphMask").def(py::init<GraphAxis>());
}

}  // namespace

void bind_columns(py::module_& module) {
  py::classh<ArrayView>(module, "ArrayView")
      .def(py::init(&make_view), "array"_a.noconvert(), "swapped"_a, "mapped"_a);
  py::classh<OffsetArray>(module, "OffsetArray").def(py::init(&make_offset_array));
  py::classh<Offsets>(module, "Offsets").def(py::init<std::string, std::vector<OffsetArray>>());

  const py::classh<Kernel> base_kernel(module, "Kernel");
  py::classh<Dense, Kernel>(module, "Dense").def(py::init<Views>());
  py::classh<ColumnCast>(module, "ColumnCast").def(py::init(&make_cast));
  py::classh<Cast, Kernel>(module, "Cast").def(py::init<Views, ColumnCast>());
  module.def("convert", &convert);
  py::classh<Ragged, Kernel>(module, "Ragged")
      .def(py::init([](const Views& values, const SharedOffsets& sequences,
                       const std::string& pad_item, int64_t pad_multiple, bool time_major,
                       int64_t shift, bool pad_left, bool mask, std::optional<ColumnCast> cast,
                       int64_t number) {
        const auto pad = std::as_bytes(std::span(pad_item));
        return Ragged(values, sequences,
                      {{pad.begin(), pad.end()},
                       pad_multiple,
                       time_major,
                       shift,
                       pad_left,
                       mask,
                       std::move(cast)},
                      number);
      }))
      .def("decoded_by", [](const Ragged& self, const py::object& decoder) {
        return self.decoded_by(python_frame_decoder(decoder));
      });
  py::classh<RowNumbers, Kernel>(module, "RowNumbers").def(py::init<>());
  py::classh<Validity, Kernel>(module, "Validity").def(py::init<>());
  py::classh<Resets, Kernel>(module, "Resets").def(py::init<>());
  py::classh<Segments, Kernel>(module, "Segments").def(py::init<>());
  bind_graphs(module);
  bind_objects(module);
}

}  // namespace batchloom
