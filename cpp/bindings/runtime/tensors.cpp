#include "bindings/runtime/tensors.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <string>

#include "bindings/python/gil.h"

namespace batchloom {
namespace {

constexpr std::uint8_t kComplex = 5;  // as DLPack numbers the kinds of dtype

template <class T>
void append(std::string& bytes, const T* values, int64_t count = 1) {
  bytes.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

// Equal for as long as the tensor has the same memory, dtype, shape and strides, and is plain.
py::object layout_of(const TensorReader& reader, const py::handle& tensor) {
  const auto view = reader.view(tensor);
  if (!view) return py::none();
  std::string bytes;
  append(bytes, &view->data);
  append(bytes, &view->dtype);
  append(bytes, view->shape, view->rank);
  append(bytes, view->strides, view->rank);
  return py::bytes(bytes);
}

// A tensor's object holds a pointer to torch's own description right after Python's header. Should
// that ever move, a prefetch of another word does no harm.
void prefetch_description(const py::handle& tensor) {
  const char* description = nullptr;
  std::memcpy(static_cast<void*>(&description), tensor.ptr() + 1, sizeof description);
  for (const int line : {0, 64, 128, 192}) __builtin_prefetch(description + line);
}

}  // namespace

const dlpack::Exchange* exchange_of(const py::handle& type) {
  const py::object capsule = py::getattr(type, dlpack::kExchangeAttribute, py::none());
  if (!PyCapsule_IsValid(capsule.ptr(), dlpack::kExchangeCapsule)) return nullptr;
  const auto* exchange = static_cast<const dlpack::Exchange*>(
      PyCapsule_GetPointer(capsule.ptr(), dlpack::kExchangeCapsule));
  while (exchange && exchange->version.major_number != dlpack::kMajor) exchange = exchange->older;
  return exchange;
}

py::object tensor_in(Buffer buffer, const dlpack::Exchange& exchange, dlpack::DataType dtype,
                     std::span<const int64_t> sizes) {
  const auto rank = static_cast<std::int32_t>(sizes.size());
  Block* block = buffer.release();
  auto* managed = static_cast<dlpack::ManagedTensor*>(block->header_space());
  auto* shape = reinterpret_cast<int64_t*>(managed + 1);
  int64_t* strides = shape + rank;
  for (int64_t axis = rank - 1, stride = 1; axis >= 0; --axis) {
    shape[axis] = sizes[axis];
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  new (managed) dlpack::ManagedTensor{
      .version = {dlpack::kMajor, 0},
      .context = block,
      .deleter = [](dlpack::ManagedTensor* self) { Recycle{}(static_cast<Block*>(self->context)); },
      .flags = 0,
      .tensor = {block->data, dlpack::kCpu, 0, rank, dtype, shape, strides, 0}};
  void* tensor = nullptr;
  if (exchange.to_object(managed, &tensor) != 0) throw py::error_already_set();
  return steal_or_raise(static_cast<PyObject*>(tensor));
}

TensorReader::TensorReader(const py::handle& tensor_type)
    : type_(py::reinterpret_borrow<py::object>(tensor_type)),
      exchange_(exchange_of(tensor_type)),
      is_neg_(tensor_type.attr("is_neg")),
      is_conj_(tensor_type.attr("is_conj")) {
  PyObject* name = requires_grad_.release().ptr();
  PyUnicode_InternInPlace(&name);  // which lets the type's cache of attributes find it
  requires_grad_ = py::reinterpret_steal<py::str>(name);
}

std::optional<dlpack::Tensor> TensorReader::view(const py::handle& tensor) const {
  const auto found = locate(tensor);
  return found && is_plain(tensor, found->dtype.code == kComplex) ? found : std::nullopt;
}

// Each step is done for all tensors before the next, so that their cache misses overlap.
std::vector<dlpack::Tensor> TensorReader::views(const py::list& tensors) const {
  for (const py::handle tensor : tensors) {
    if (!py::type::handle_of(tensor).is(type_)) return {};
    prefetch_description(tensor);
  }
  // torch gives up the GIL in here, so this comes before any address is taken.
  for (const py::handle tensor : tensors) {
    if (!is_plain(tensor, false)) return {};
  }
  std::vector<dlpack::Tensor> found;
  found.reserve(tensors.size());
  for (const py::handle tensor : tensors) {
    const auto view = locate(tensor);
    if (!view || view->dtype.code == kComplex) return {};
    __builtin_prefetch(view->data);
    found.push_back(*view);
  }
  return found;
}

std::optional<dlpack::Tensor> TensorReader::locate(const py::handle& tensor) const {
  if (!works() || !py::type::handle_of(tensor).is(type_)) return std::nullopt;
  dlpack::Tensor found{};
  if (exchange_->view(tensor.ptr(), &found) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (found.device_type != dlpack::kCpu || (found.rank > 0 && !found.strides)) return std::nullopt;
  found.data = static_cast<std::byte*>(found.data) + std::exchange(found.byte_offset, 0);
  return found;
}

bool TensorReader::is_plain(const py::handle& tensor, bool is_complex) const {
  const auto holds = [](const py::object& answer) { return answer.ptr() != Py_False; };
  return !holds(py::getattr(tensor, requires_grad_)) && !holds(call(is_neg_, tensor)) &&
         !(is_complex && holds(call(is_conj_, tensor)));
}

void bind_tensors(py::module_& module) {
  py::classh<TensorReader>(module, "TensorReader")
      .def(py::init<const py::handle&>())
      .def_property_readonly("works", &TensorReader::works)
      .def("layout_of", &layout_of);
}

}  // namespace batchloom
