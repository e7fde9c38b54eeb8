// The extension is private. The Python package checks every argument before it comes here.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>

namespace batchloom {

namespace py = pybind11;

// An array of parameters, such as weights. Payloads never take this type, which may copy.
template <class T>
using Vector = py::array_t<T, py::array::c_style>;

template <class T>
std::span<const T> as_span(const Vector<T>& vector) {
  return {vector.data(), static_cast<std::size_t>(vector.size())};
}

// A pointer into a `Vector`, for which the Python side keeps the array alive.
template <class T>
std::span<const T> borrow(const py::handle& array) {
  if (!py::isinstance<Vector<T>>(array)) throw py::type_error("expected a contiguous array");
  return as_span(py::reinterpret_borrow<Vector<T>>(array));
}

void bind_row_plans(py::module_& module);
void bind_sequence_plans(py::module_& module);
void bind_chunks(py::module_& module);
void bind_by_shard(py::module_& module);
void bind_epochs(py::module_& module);
void bind_columns(py::module_& module);
void bind_objects(py::module_& module);
void bind_effects(py::module_& module);
void bind_bytes(py::module_& module);
void bind_painting(py::module_& module);
void bind_images(py::module_& module);
void bind_steps(py::module_& module);
void bind_vision(py::module_& module);
void bind_sparse(py::module_& module);
void bind_mapped_files(py::module_& module);
void bind_exporters(py::module_& module);
void bind_batch_maker(py::module_& module);
void bind_batch_iterator(py::module_& module);
void bind_stream_source(py::module_& module);
void bind_selection(py::module_& module);
void bind_tensors(py::module_& module);
void bind_shared_pool(py::module_& module);
void bind_collate(py::module_& module);
void bind_gather(py::module_& module);
void bind_graph_joiner(py::module_& module);
void bind_exit_status(py::module_& module);
void bind_deepks(py::module_& module);
void bind_mxnet_states(py::module_& module);

}  // namespace batchloom
