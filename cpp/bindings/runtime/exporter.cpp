#include "bindings/runtime/exporter.h"

#include <algorithm>

#include "bindings/python/gil.h"
#include "bindings/runtime/numpy_api.h"
#include "bindings/runtime/tensors.h"

namespace batchloom {
namespace {

NumpyApi numpy;  // loaded with the module

}  // namespace

Exporter::Exporter(py::str name, py::dtype dtype, int64_t rank, const py::object& prototype,
                   py::object convert, py::object allocator)
    : name_(std::move(name)),
      dtype_(std::move(dtype)),
      rank_(rank),
      convert_(std::move(convert)),
      allocator_(std::move(allocator)) {
  find_exchange(prototype);
  pool_ = std::make_shared<Pool>(exchange_ ? tensor_header_bytes(rank) : 0);
}

// The framework itself tells us the dtype's code, so new dtypes need no table here.
void Exporter::find_exchange(const py::object& prototype) {
  const dlpack::Exchange* exchange = exchange_of(py::type::of(prototype));
  if (!exchange) return;

  dlpack::ManagedTensor* exported = nullptr;
  if (exchange->from_object(prototype.ptr(), &exported) != 0) return PyErr_Clear();
  tensor_dtype_ = exported->tensor.dtype;
  void* imported = nullptr;
  if (exchange->to_object(exported, &imported) != 0) return PyErr_Clear();
  if (steal_or_raise(static_cast<PyObject*>(imported)).attr("dtype").equal(prototype.attr("dtype")))
    exchange_ = exchange;
}

py::object Exporter::allocate(Array& array) const {
  const auto [result, address] =
      call(allocator_, py::cast(array.shape)).cast<std::pair<py::object, std::uintptr_t>>();
  array.memory = reinterpret_cast<std::byte*>(address);
  return result;
}

py::object Exporter::hand_over(Array& array) const {
  if (std::ssize(array.shape) != rank_) throw std::logic_error("an array has the wrong rank");
  if (exchange_) return tensor_in(std::move(array.buffer), *exchange_, tensor_dtype_, array.shape);
  py::object result = to_numpy(array);
  if (convert_.is_none()) return result;
  return call(convert_, result);
}

py::object Exporter::adopt(const py::array& filled) const {
  if (!allocates()) {
    return convert_.is_none() ? py::object(filled) : call(convert_, filled.attr("view")(dtype_));
  }
  Array array;
  array.shape.assign(filled.shape(), filled.shape() + filled.ndim());
  py::object result = allocate(array);
  const std::span source(static_cast<const std::byte*>(filled.data()), filled.nbytes());
  without_gil([&] { std::ranges::copy(source, array.memory); });  // both are the caller's alone
  return result;
}

// NumPy's C API directly: py::array's constructor would allocate vectors for shape and strides.
py::object Exporter::to_numpy(Array& array) const {
  static_assert(sizeof(Py_intptr_t) == sizeof(int64_t), "batchloom needs a 64-bit platform");
  py::object owner = steal_or_raise(PyCapsule_New(array.buffer.get(), nullptr, [](PyObject* self) {
    Recycle{}(static_cast<Block*>(PyCapsule_GetPointer(self, nullptr)));
  }));
  Block* block = array.buffer.release();
  py::object result = steal_or_raise(
      numpy.new_from_descr(numpy.array_type, dtype_.inc_ref().ptr(), static_cast<int>(rank_),
                           reinterpret_cast<Py_intptr_t*>(array.shape.data()), nullptr, block->data,
                           NumpyApi::kWriteable, nullptr));
  if (numpy.set_base_object(result.ptr(), owner.release().ptr()) != 0) {
    throw py::error_already_set();
  }
  return result;
}

void bind_exporters(py::module_& module) {
  numpy = NumpyApi::load();
  module.def("buffers_allocated", &buffers_allocated);
  py::classh<Pool::Statistics>(module, "PoolStatistics")
      .def_readonly("allocations", &Pool::Statistics::allocations)
      .def_readonly("in_use", &Pool::Statistics::in_use)
      .def_readonly("idle_bytes", &Pool::Statistics::idle_bytes);

  py::classh<Exporter>(module, "Exporter")
      .def(py::init<py::str, py::dtype, int64_t, const py::object&, py::object, py::object>())
      .def("adopt", &Exporter::adopt)
      .def_property_readonly("uses_dlpack", &Exporter::uses_dlpack)
      .def_property_readonly("pool", [](const Exporter& self) { return self.pool().statistics(); });
}

}  // namespace batchloom
