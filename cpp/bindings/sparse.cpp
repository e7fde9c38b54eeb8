// Kernels for sparse rows. They borrow their arrays, which the Python side keeps alive.
#include "batchloom/gather/sparse/csr.h"
#include "batchloom/gather/sparse/densified.h"
#include "bindings/bindings.h"

namespace batchloom {
namespace {

// From the `kind` of a NumPy dtype.
SparseRows::Kind kind_named(char letter) {
  using enum SparseRows::Kind;
  return letter == 'b' ? boolean : letter == 'f' ? real : letter == 'c' ? complex : integer;
}

// For each chunk: its indices, its values and their kind.
SparseRows make_rows(const std::vector<std::tuple<ArrayView, ArrayView, char>>& given,
                     std::shared_ptr<const Offsets> offsets, int64_t width,
                     std::optional<ColumnCast> cast) {
  std::vector<SparseRows::Chunk> chunks;
  chunks.reserve(given.size());
  for (const auto& [indices, values, kind] : given) {
    chunks.push_back({Rows(indices), Rows(values), kind_named(kind)});
  }
  return {std::move(chunks), std::move(offsets), width, std::move(cast)};
}

}  // namespace

void bind_sparse(py::module_& module) {
  py::classh<SparseRows>(module, "SparseRows").def(py::init(&make_rows));
  py::classh<Csr, Kernel>(module, "Csr").def(py::init<SparseRows>());
  py::classh<Densified, Kernel>(module, "Densified").def(py::init<SparseRows>());
}

}  // namespace batchloom
