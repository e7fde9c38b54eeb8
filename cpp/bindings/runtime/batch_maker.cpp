#include "bindings/runtime/batch_maker.h"

#include <algorithm>

#include "bindings/python/gil.h"

namespace batchloom {
namespace {

using Exporters = std::vector<std::shared_ptr<const Exporter>>;

std::vector<Output> outputs_of(const Exporters& exporters) {
  std::vector<Output> outputs;
  for (const auto& exporter : exporters) outputs.push_back(exporter->output());
  return outputs;
}

void set_item(const py::dict& batch, const Exporter& exporter, const py::object& value) {
  if (PyDict_SetItem(batch.ptr(), exporter.name().ptr(), value.ptr()) != 0) {
    throw py::error_already_set();
  }
}

// Integers may be negative, as in Python's own indexing.
void read_rows(const py::handle& indices, int64_t count, std::vector<int64_t>& rows) {
  if (py::isinstance<Vector<int64_t>>(indices) && indices.cast<py::array>().ndim() == 1) {
    const auto given = as_span(py::reinterpret_borrow<Vector<int64_t>>(indices));
    rows.assign(given.begin(), given.end());
  } else {
    for (const py::handle index : indices) {
      rows.push_back(PyNumber_AsSsize_t(index.ptr(), PyExc_IndexError));
      if (rows.back() == -1 && PyErr_Occurred()) throw py::error_already_set();
    }
  }
  for (int64_t& row : rows) {
    if (row < -count || row >= count) {
      throw py::index_error("index " + std::to_string(row) + " is out of range for " +
                            std::to_string(count) + " rows");
    }
    row += row < 0 ? count : 0;
  }
}

}  // namespace

BatchMaker::BatchMaker(std::vector<std::shared_ptr<const Kernel>> columns, Exporters exporters,
                       py::object loan, std::vector<Watch> watches, py::object collate)
    : exporters_(std::move(exporters)),
      exporters_allocate_(std::ranges::any_of(exporters_, &Exporter::allocates)),
      loan_(std::move(loan)),
      watches_(std::move(watches)),
      collate_(std::move(collate)),
      assembler_(std::move(columns), outputs_of(exporters_)) {
  assembler_.keep_idle(kBatchesHeldByCaller);
}

bool BatchMaker::stale() const {
  for (const auto& [question, expected] : watches_) {
    const py::object answer = call(question);
    if (!answer.is(expected) && !(PyLong_Check(answer.ptr()) && answer.equal(expected)))
      return true;
  }
  return false;
}

py::dict BatchMaker::allocate(Batch& batch) const {
  assembler_.allocate(batch);
  py::dict result;
  for (size_t i = 0; i < exporters_.size() && exporters_allocate_; ++i) {
    const Exporter& exporter = *exporters_[i];
    set_item(result, exporter,
             exporter.allocates() ? exporter.allocate(batch.arrays[i]) : py::none());
  }
  return result;
}

py::object BatchMaker::hand_over(Batch& batch, py::dict result) const {
  for (size_t i = 0; i < exporters_.size(); ++i) {
    const Exporter& exporter = *exporters_[i];
    if (!exporter.allocates()) set_item(result, exporter, exporter.hand_over(batch.arrays[i]));
  }
  if (collate_.is_none()) return result;
  if (collate_.ptr() != reinterpret_cast<PyObject*>(&PyList_Type)) return call(collate_, result);
  return steal_or_raise(PyDict_Values(result.ptr()));
}

py::object BatchMaker::make(Batch& batch) const {
  assembler_.measure(batch);
  py::dict result = allocate(batch);
  const auto fill = [&] { assembler_.fill(batch, {0, batch.selection.size()}); };
  if (batch.quick()) {
    fill();
  } else {
    without_gil(fill);  // filling touches no Python object, and the batch is this thread's own
  }
  assembler_.finish(batch);
  return hand_over(batch, std::move(result));
}

void bind_batch_maker(py::module_& module) {
  py::classh<BatchMaker>(module, "BatchMaker")
      .def(py::init<std::vector<std::shared_ptr<const Kernel>>, Exporters, py::object,
                    std::vector<Watch>, py::object>())
      .def("stale", &BatchMaker::stale)
      .def("take", [](const BatchMaker& self, const py::handle& indices, int64_t row_count) {
        Batch batch;
        read_rows(indices, row_count, batch.selection.rows);
        if (batch.selection.rows.empty()) throw py::value_error("a batch needs at least one index");
        return self.make(batch);
      });
}

}  // namespace batchloom
