#include "bindings/runtime/exporter.h"

#include <algorithm>
#include <new>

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
  const size_t header_bytes = sizeof(dlpack::ManagedTensor) + 2 * rank * sizeof(int64_t);
  pool_ = std::make_shared<Pool>(exchange_ ? header_bytes : 0);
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
  if (exchange_) return to_tensor(array);
  py::object result = to_numpy(array);
  if (convert_.is_none()) return result;
  return call(convert_, result);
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

py::object Exporter::to_tensor(Array& array) const {
  Block* block = array.buffer.release();
  auto* managed = static_cast<dlpack::ManagedTensor*>(block->header_space());
  auto* shape = reinterpret_cast<int64_t*>(managed + 1);
  int64_t* strides = shape + rank_;
  for (int64_t axis = rank_ - 1, stride = 1; axis >= 0; --axis) {
    shape[axis] = array.shape[axis];
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  new (managed) dlpack::ManagedTensor{
      .version = {dlpack::kMajor, 0},
      .context = block,
      .deleter = [](dlpack::ManagedTensor* self) { Recycle{}(static_cast<Block*>(self->context)); },
      .flags = 0,
      .tensor = {block->data, dlpack::kCpu, 0, static_cast<std::int32_t>(rank_), tensor_dtype_,
                 shape, strides, 0}};
  void* tensor = nullptr;
  if (exchange_->to_object(managed, &tensor) != 0) throw py::error_already_set();
  return steal_or_raise(static_cast<PyObject*>(tensor));
}

void bind_exporters(py::module_& module) {
  numpy = NumpyApi::load();
  module.def("buffers_allocated", &buffers_allocated);
  py::classh<Pool::Statistics>(module, "PoolStatistics")
      .def_readonly("allocations", &Pool::Statistics::allocations)
      .def_readonly("in_use", &Pool::Statistics::in_use)
      .def_readonly("idle", &Pool::Statistics::idle)
      .def_readonly("idle_bytes", &Pool::Statistics::idle_bytes);

  py::classh<Exporter>(module, "Exporter")
      .def(py::init<py::str, py::dtype, int64_t, const py::object&, py::object, py::object>())
      .def_property_readonly("uses_dlpack", &Exporter::uses_dlpack)
      .def_property_readonly("pool", [](const Exporter& self) { return self.pool().statistics(); });
}

}  // namespace batchloom
