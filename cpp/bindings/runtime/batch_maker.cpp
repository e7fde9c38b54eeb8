#include "bindings/runtime/batch_maker.h"

#include <algorithm>
#include <array>

#include "batchloom/core/parallel.h"
#include "batchloom/run/threading.h"
#include "bindings/python/gil.h"

namespace batchloom {
namespace {

std::vector<Output> outputs_of(const BatchMaker::Exporters& exporters) {
  std::vector<Output> outputs;
  for (const auto& exporter : exporters) outputs.push_back(exporter->output());
  return outputs;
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

BatchMaker::BatchMaker(std::span<const TableKernel> kernels, Exporters exporters,
                       py::object borrowed, bool as_list, bool fixed_shapes,
                       std::shared_ptr<const FileGuard> files)
    : exporters_(std::move(exporters)),
      exporters_allocate_(std::ranges::any_of(exporters_, &Exporter::allocates)),
      borrowed_(std::move(borrowed)),
      as_list_(as_list),
      assembler_(kernels, outputs_of(exporters_), fixed_shapes, std::move(files)) {
  assembler_.keep_idle(kBatchesHeldByCaller);
}

py::object BatchMaker::allocate(Batch& batch) const {
  assembler_.allocate(batch);
  if (!exporters_allocate_) return {};
  py::list allocated;
  for (size_t i = 0; i < exporters_.size(); ++i) {
    const Exporter& exporter = *exporters_[i];
    allocated.append(exporter.allocates() ? exporter.allocate(batch.arrays[i]) : py::none());
  }
  return allocated;
}

py::object BatchMaker::hand_over(Batch& batch, const py::handle& allocated) const {
  py::object result = steal_or_raise(as_list_ ? PyList_New(0) : PyDict_New());
  for (size_t i = 0; i < exporters_.size(); ++i) {
    const Exporter& exporter = *exporters_[i];
    const py::object value =
        exporter.allocates()
            ? py::reinterpret_borrow<py::object>(PyList_GET_ITEM(allocated.ptr(), i))
            : exporter.hand_over(batch.arrays[i]);
    const int status = as_list_ ? PyList_Append(result.ptr(), value.ptr())
                                : PyDict_SetItem(result.ptr(), exporter.name().ptr(), value.ptr());
    if (status != 0) throw py::error_already_set();
  }
  return result;
}

py::object BatchMaker::make(Batch& batch, int64_t threads) const {
  assembler_.measure(batch);
  const py::object allocated = allocate(batch);
  const int64_t entries = batch.selection.size();
  const int64_t tasks = threads > 1 ? task_count(batch) : 1;
  const auto fill = [&](int64_t task) { assembler_.fill(batch, even_share(entries, tasks, task)); };
  // Filling touches no Python object, and the batch is this thread's own.
  if (tasks > 1) {
    without_gil([&] { run_in_parallel(tasks, threads, fill); });
  } else if (assembler_.quick(batch.work)) {
    fill(0);
  } else {
    without_gil([&] { fill(0); });
  }
  if (assembler_.watches_files()) {
    without_gil([&] { assembler_.check_files(std::array<const Batch*, 1>{&batch}); });
  }
  assembler_.finish(batch);
  return hand_over(batch, allocated);
}

void bind_batch_maker(py::module_& module) {
  using Runs = std::vector<std::tuple<int64_t, int64_t, int64_t>>;
  using KernelAndRows = std::tuple<std::shared_ptr<const Kernel>, py::object, Runs>;
  py::classh<BatchMaker>(module, "BatchMaker")
      .def(py::init([](const std::vector<KernelAndRows>& given, BatchMaker::Exporters exporters,
                       py::object borrowed, bool as_list, bool fixed_shapes,
                       std::shared_ptr<const FileGuard> files) {
        std::vector<TableKernel> kernels;
        kernels.reserve(given.size());
        for (const auto& [kernel, map, runs] : given) {
          std::vector<ResidentRows::Run> resident;
          resident.reserve(runs.size());
          for (const auto& [begin, end, held_at] : runs) resident.push_back({begin, end, held_at});
          kernels.push_back(
              {kernel, map.is_none() ? std::nullopt : std::optional(borrow<int64_t>(map)),
               runs.empty() ? std::nullopt : std::optional(ResidentRows(std::move(resident)))});
        }
        return std::make_shared<BatchMaker>(kernels, std::move(exporters), std::move(borrowed),
                                            as_list, fixed_shapes, std::move(files));
      }))
      .def("shapes",
           [](const BatchMaker& self, int64_t lines, int64_t entries,
              const std::vector<int64_t>& widths, bool packed) {
             // Of a batch that is padded to these, which reads no payload.
             Batch batch;
             Selection& selection = batch.selection;
             selection.line_length = packed ? widths.at(0) : 0;
             if (entries > 0) {
               selection.rows = {0};
               selection.filler = {true};
               if (packed) {
                 selection.windows = {{}};
                 selection.places = {{}};
               }
               selection.pad(lines, entries, widths);
             }
             self.assembler().measure(batch);
             std::vector<std::vector<int64_t>> shapes;
             shapes.reserve(batch.arrays.size());
             for (const Array& array : batch.arrays) shapes.push_back(array.shape);
             return shapes;
           })
      .def("take", [](const BatchMaker& self, const py::handle& indices, int64_t row_count,
                      uint64_t seed, int64_t epoch, int64_t step) {
        Batch batch;
        read_rows(indices, row_count, batch.selection.rows);
        if (batch.selection.rows.empty()) throw py::value_error("a batch needs at least one index");
        batch.selection.key = augmentation_key(seed, epoch).child(step);
        return self.make(batch);
      });
}

}  // namespace batchloom
