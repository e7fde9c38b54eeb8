// The leaves of `default_collate` and of transformers' collators: samples stacked into one tensor.
#include <cmath>
#include <cstring>
#include <limits>

#include "batchloom/core/parallel.h"
#include "batchloom/core/pool.h"
#include "bindings/python/gil.h"
#include "bindings/python/quick_function.h"
#include "bindings/python/values.h"
#include "bindings/runtime/tensors.h"

namespace batchloom {
namespace {

constexpr int64_t kBytesPerTask = 512 << 10;
constexpr int64_t kBuffersKept = 16;  // a few batches of a few large values each
constexpr size_t kDeepest = 8;        // of nested lists
constexpr int64_t kMostNumbers = int64_t{1} << 40;

// The samples, as blocks of memory of one size.
struct Blocks {
  std::vector<const void*> starts;
  std::vector<int64_t> shape;
  int64_t item_bytes = 0;

  // False unless the sample has the shape of the first, and lies in C order. `unit` is the stride
  // of neighbouring items.
  template <class Size>
  bool add(const void* start, std::span<const Size> sizes, const Size* strides, int64_t unit) {
    if (starts.empty()) shape.assign(sizes.begin(), sizes.end());
    if (!start || !std::ranges::equal(sizes, shape)) return false;
    // From four axes on, torch reads a memory format into the strides of axes of length 1.
    const bool exact = shape.size() >= 4;
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0; unit *= shape[axis--]) {
      if (shape[axis] == 0 || (strides[axis] != unit && (exact || shape[axis] > 1))) return false;
    }
    starts.push_back(start);
    return true;
  }

  int64_t bytes_each() const {
    int64_t bytes = item_bytes;
    for (const int64_t size : shape) bytes *= size;
    return bytes;
  }
};

bool read_number(PyObject* object, int64_t& value) { return read_int(object, value); }

// Casting a finite number that no float can hold is undefined, so torch has to do that.
bool read_number(PyObject* object, float& value) {
  if (!PyFloat_CheckExact(object)) return false;
  const double wide = PyFloat_AS_DOUBLE(object);
  if (std::isfinite(wide) && std::abs(wide) > std::numeric_limits<float>::max()) return false;
  value = static_cast<float>(wide);
  return true;
}

// Writes the numbers of nested lists at `out`, and moves it on. False unless they have this shape.
template <class Number>
bool flatten(PyObject* nested, std::span<const int64_t> shape, Number*& out) {
  if (!is_list_or_tuple(nested) || PySequence_Fast_GET_SIZE(nested) != shape[0]) return false;
  return std::ranges::all_of(items_of(nested), [&](PyObject* item) {
    return shape.size() == 1 ? read_number(item, *out++) : flatten(item, shape.subspan(1), out);
  });
}

// `zip(*samples)` as a list. None unless they are plain tuples of one length.
py::object columns_of(const py::handle& samples) {
  if (!is_list_or_tuple(samples)) return py::none();
  const py::object rows = steal_or_raise(PySequence_Tuple(samples.ptr()));  // which cannot change
  const auto items = items_of(rows);
  const bool alike = std::ranges::all_of(items, [&](PyObject* row) {
    return PyTuple_CheckExact(row) && PyTuple_GET_SIZE(row) == PyTuple_GET_SIZE(items[0]);
  });
  if (items.empty() || !alike) return py::none();
  py::list columns;
  for (Py_ssize_t place = 0; place < PyTuple_GET_SIZE(items[0]); ++place) {
    const py::tuple column(items.size());
    for (size_t i = 0; i < items.size(); ++i) {
      PyTuple_SET_ITEM(column.ptr(), i, Py_NewRef(PyTuple_GET_ITEM(items[i], place)));
    }
    columns.append(column);
  }
  return columns;
}

// Each method returns None for samples that torch's own function has to stack, or to refuse.
class Stacker {
 public:
  // `empty(shape, dtype, bytes)` returns a new tensor.
  Stacker(TensorReader reader, py::object empty, int64_t threads)
      : reader_(std::move(reader)), empty_(std::move(empty)), threads_(threads) {}

  py::object tensors(const py::tuple& samples, const py::object& dtype) const {
    const std::vector<dlpack::Tensor> views = reader_.views(items_of(samples));
    if (views.empty()) return py::none();
    const dlpack::DataType first = views[0].dtype;
    Blocks blocks;
    blocks.starts.reserve(views.size());
    for (const dlpack::Tensor& view : views) {
      const std::span<const int64_t> shape(view.shape, view.rank);
      if (std::memcmp(&first, &view.dtype, sizeof first) != 0 ||
          !blocks.add(view.data, shape, view.strides, 1)) {
        return py::none();
      }
    }
    if (first.bits * first.lanes % 8 != 0) return py::none();
    blocks.item_bytes = first.bits * first.lanes / 8;
    return stack(blocks, dtype);
  }

  py::object arrays(const py::tuple& samples, const py::object& dtype) const {
    Blocks blocks;
    const py::array first = samples[0];
    const py::dtype first_dtype = first.dtype();
    blocks.item_bytes = first.itemsize();
    for (PyObject* sample : items_of(samples)) {
      if (Py_TYPE(sample) != Py_TYPE(first.ptr())) return py::none();
      const auto array = py::reinterpret_borrow<py::array>(sample);
      const std::span<const py::ssize_t> shape(array.shape(), array.ndim());
      // torch refuses a negative or a broken stride, even on an axis of length 1.
      const auto odd = [&](auto stride) { return stride < 0 || stride % blocks.item_bytes != 0; };
      if (!array.dtype().equal(first_dtype) ||
          std::any_of(array.strides(), array.strides() + array.ndim(), odd) ||
          !blocks.add(array.data(), shape, array.strides(), blocks.item_bytes)) {
        return py::none();
      }
    }
    return stack(blocks, dtype);
  }

  // NumPy's, which show their bytes as a buffer.
  py::object scalars(const py::tuple& samples, const py::object& dtype) const {
    std::string bytes;
    for (PyObject* sample : items_of(samples)) {
      if (Py_TYPE(sample) != Py_TYPE(items_of(samples)[0])) return py::none();
      Py_buffer buffer;
      if (PyObject_GetBuffer(sample, &buffer, PyBUF_SIMPLE) != 0) throw py::error_already_set();
      bytes.append(static_cast<const char*>(buffer.buf), buffer.len);
      PyBuffer_Release(&buffer);
    }
    return vector_of(bytes.data(), std::ssize(samples), std::ssize(bytes), dtype);
  }

  py::object integers(const py::tuple& samples, const py::object& dtype) const {
    std::vector<int64_t> values;
    values.reserve(samples.size());
    for (PyObject* sample : items_of(samples)) {
      if (!read_int(sample, values.emplace_back())) return py::none();
    }
    return vector_of(values.data(), std::ssize(values), std::ssize(values) * 8, dtype);
  }

  py::object floats(const py::tuple& samples, const py::object& dtype) const {
    std::vector<double> values;
    values.reserve(samples.size());
    for (PyObject* sample : items_of(samples)) {
      if (!PyFloat_CheckExact(sample)) return py::none();
      values.push_back(PyFloat_AS_DOUBLE(sample));
    }
    return vector_of(values.data(), std::ssize(values), std::ssize(values) * 8, dtype);
  }

  // As `torch.tensor` makes them of nested lists that hold only Python's integers, or its floats.
  py::object nested(const py::tuple& samples, const py::object& int64,
                    const py::object& float32) const {
    std::vector<int64_t> shape;
    int64_t count = 1;
    PyObject* first = samples.ptr();
    for (; is_list_or_tuple(first); first = items_of(first)[0]) {
      shape.push_back(PySequence_Fast_GET_SIZE(first));
      if (shape.back() == 0 || shape.size() > kDeepest || shape.back() > kMostNumbers / count) {
        return py::none();
      }
      count *= shape.back();
    }
    if (PyLong_CheckExact(first)) return filled<int64_t>(samples, shape, count, int64);
    return PyFloat_CheckExact(first) ? filled<float>(samples, shape, count, float32) : py::none();
  }

  // Lists of Python's integers, each padded to `width`.
  py::object padded(const py::tuple& samples, const py::object& int64, int64_t width, int64_t value,
                    bool on_left) const {
    const int64_t count = std::ssize(samples);
    if (count == 0 || width <= 0 || width > kMostNumbers / count) return py::none();
    const auto [tensor, memory] = allocate({count, width}, int64, count * width * 8);
    auto* out = reinterpret_cast<int64_t*>(memory);
    for (PyObject* sample : items_of(samples)) {
      if (!PyList_CheckExact(sample) || PyList_GET_SIZE(sample) > width) return py::none();
      const int64_t length = PyList_GET_SIZE(sample);
      out = std::fill_n(out, on_left ? width - length : 0, value);
      if (!flatten(sample, {&length, 1}, out)) return py::none();
      out = std::fill_n(out, on_left ? 0 : width - length, value);
    }
    return tensor;
  }

 private:
  template <class Number>
  py::object filled(const py::tuple& samples, const std::vector<int64_t>& shape, int64_t count,
                    const py::object& dtype) const {
    const auto [tensor, memory] = allocate(shape, dtype, count * int64_t{sizeof(Number)});
    auto* out = reinterpret_cast<Number*>(memory);
    return flatten(samples.ptr(), shape, out) ? tensor : py::none();
  }

  std::pair<py::object, std::byte*> allocate(const std::vector<int64_t>& shape,
                                             const py::object& dtype, int64_t bytes) const {
    py::object tensor = call(empty_, py::cast(shape), dtype, py::int_(bytes));
    const auto address = call(py::object(tensor.attr("data_ptr"))).cast<std::uintptr_t>();
    return {std::move(tensor), reinterpret_cast<std::byte*>(address)};
  }

  py::object vector_of(const void* values, int64_t count, int64_t bytes,
                       const py::object& dtype) const {
    const auto [tensor, memory] = allocate({count}, dtype, bytes);
    std::memcpy(memory, values, bytes);
    return tensor;
  }

  py::object stack(const Blocks& blocks, const py::object& dtype) const {
    const int64_t each = blocks.bytes_each();
    const int64_t bytes = each * std::ssize(blocks.starts);
    std::vector<int64_t> shape{std::ssize(blocks.starts)};
    shape.insert(shape.end(), blocks.shape.begin(), blocks.shape.end());
    const auto allocated = allocate(shape, dtype, bytes);
    const int64_t tasks = threads_ > 1 ? std::max<int64_t>(bytes / kBytesPerTask, 1) : 1;
    const auto copy = [&](int64_t task) {
      const Range share = even_share(bytes, tasks, task);
      int64_t within = share.begin % each;
      for (int64_t at = share.begin, sample = at / each; at < share.end; within = 0) {
        const auto* start = static_cast<const std::byte*>(blocks.starts[sample++]);
        const int64_t count = std::min(each - within, share.end - at);
        std::memcpy(allocated.second + at, start + within, count);
        at += count;
      }
    };
    // The tuple keeps the samples alive, and the result is this thread's own.
    if (tasks > 1) {
      without_gil([&] { run_in_parallel(tasks, threads_, copy); });
    } else if (bytes < kQuickBytes) {
      copy(0);
    } else {
      without_gil([&] { copy(0); });
    }
    return allocated.first;
  }

  TensorReader reader_;
  py::object empty_;
  int64_t threads_;
};

// Recycled memory for batches whose shapes are not known ahead.
class BytePool {
 public:
  BytePool() { pool_.keep_idle(kBuffersKept); }

  py::array empty(int64_t bytes) {
    if (bytes > largest_) free_as_torch_would(largest_ = bytes);
    Buffer buffer = pool_.acquire(bytes);
    std::byte* data = buffer->data;
    return owned_bytes(data, bytes, std::move(buffer));
  }

 private:
  // glibc keeps twice as much heap as the largest block that it has seen freed, up to a limit. With
  // no batch ever freed it would give the samples' pages back after each batch.
  static void free_as_torch_would(int64_t bytes) {
    constexpr int64_t kLargestNoted = (32 << 20) - (64 << 10);
    void* volatile block = std::malloc(std::min(bytes, kLargestNoted));
    std::free(block);
  }

  Pool pool_{0};
  int64_t largest_ = 0;
};

}  // namespace

void bind_collate(py::module_& module) {
  module.attr("columns_of") =
      quick_function<1>("columns_of", "columns_of(arg0: object) -> object",
                        [](const py::handle& samples) { return columns_of(samples); });
  py::classh<Stacker>(module, "Stacker")
      .def(py::init<TensorReader, py::object, int64_t>())
      .def("tensors", &Stacker::tensors)
      .def("arrays", &Stacker::arrays)
      .def("scalars", &Stacker::scalars)
      .def("integers", &Stacker::integers)
      .def("floats", &Stacker::floats)
      .def("nested", &Stacker::nested)
      .def("padded", &Stacker::padded);
  py::classh<BytePool>(module, "BytePool").def(py::init<>()).def("empty", &BytePool::empty);
}

}  // namespace batchloom
