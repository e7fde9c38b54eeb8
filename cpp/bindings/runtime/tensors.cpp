#include "bindings/runtime/tensors.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <string>

#include "batchloom/core/memory.h"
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

template <class Word>
Word word_at(const void* start, int64_t place) {
  static_assert(sizeof(Word) == sizeof(uint64_t));
  Word word{};
  std::memcpy(static_cast<void*>(&word), static_cast<const uint64_t*>(start) + place, sizeof word);
  return word;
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

TensorReader::TensorReader(const py::handle& tensor_type, std::optional<Shortcut> shortcut)
    : type_(py::reinterpret_borrow<py::object>(tensor_type)),
      shortcut_(shortcut),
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
  prefetch({PySequence_Fast_ITEMS(tensors.ptr()), tensors.size()});
  // torch gives up the GIL in here, so this comes before any address is taken.
  for (const py::handle tensor : tensors) {
    if (!py::type::handle_of(tensor).is(type_) || !is_plain(tensor, false)) return {};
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

void TensorReader::prefetch(std::span<PyObject* const> tensors) const {
  if (!shortcut_) return;
  for (PyObject* tensor : tensors) __builtin_prefetch(tensor);
  const int64_t bytes = shortcut_->keys * int64_t{sizeof(uint64_t)} + kCacheLine;
  for (const py::handle tensor : tensors) {
    if (!py::type::handle_of(tensor).is(type_)) return;
    const std::byte* description = description_of(tensor);
    for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(description + at);
  }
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
  const std::byte* own = description_of(tensor);
  const bool eager = own && word_at<uint64_t>(own, shortcut_->keys) == shortcut_->plain_keys;
  const bool unrecorded = own && word_at<uint64_t>(own, shortcut_->autograd) == 0;
  return (unrecorded || !holds(py::getattr(tensor, requires_grad_))) &&
         (eager ||
          !(holds(call(is_neg_, tensor)) || (is_complex && holds(call(is_conj_, tensor)))));
}

const std::byte* TensorReader::description_of(const py::handle& tensor) const {
  return shortcut_ ? word_at<const std::byte*>(tensor.ptr(), shortcut_->description) : nullptr;
}

void bind_tensors(py::module_& module) {
  py::classh<TensorReader>(module, "TensorReader")
      .def(
          py::init([](const py::handle& type,
                      const std::optional<std::tuple<int64_t, int64_t, int64_t, uint64_t>>& found) {
            if (!found) return TensorReader(type, std::nullopt);
            const auto [description, autograd, keys, plain_keys] = *found;
            return TensorReader(type,
                                TensorReader::Shortcut{description, autograd, keys, plain_keys});
          }))
      .def_property_readonly("works", &TensorReader::works)
      .def("layout_of", &layout_of);
}

}  // namespace batchloom
