#include "bindings/runtime/tensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <new>

#include "batchloom/core/memory.h"
#include "bindings/python/gil.h"
#include "bindings/python/quick_function.h"

namespace batchloom {
namespace {

// The words of a description that follow the rank. With more axes, the sizes lie elsewhere.
constexpr int64_t kAxesInPlace = 5;
constexpr int64_t kSizesAt = 1;
constexpr int64_t kStridesAt = kSizesAt + kAxesInPlace;
constexpr int64_t kOffsetAt = kStridesAt + kAxesInPlace;
constexpr int64_t kCountAt = kOffsetAt + 1;
constexpr int64_t kDtypeAt = kCountAt + 1;  // in its first 16 bits

// The bytes of a value, and then of a shape and its strides.
template <class Head, class Size>
py::object packed(const Head& head, const Size* shape, const Size* strides, int64_t rank) {
  const int64_t axes = rank * int64_t{sizeof(Size)};
  py::object bytes =
      steal_or_raise(PyBytes_FromStringAndSize(nullptr, int64_t{sizeof head} + 2 * axes));
  char* out = PyBytes_AS_STRING(bytes.ptr());
  out = std::copy_n(reinterpret_cast<const char*>(&head), sizeof head, out);
  out = std::copy_n(reinterpret_cast<const char*>(shape), axes, out);
  std::copy_n(reinterpret_cast<const char*>(strides), axes, out);
  return bytes;
}

// Equal for as long as the tensor has the same memory, dtype, shape and strides, and is plain.
py::object layout_of(const std::optional<dlpack::Tensor>& view) {
  if (!view) return py::none();
  const std::array<uint64_t, 2> head{reinterpret_cast<std::uintptr_t>(view->data),
                                     std::bit_cast<uint32_t>(view->dtype)};
  return packed(head, view->shape, view->strides, view->rank);
}

// The same for a NumPy array, which must have this very dtype.
py::object array_layout(const py::handle& given, const py::handle& dtype) {
  if (!py::isinstance<py::array>(given)) return py::none();
  const auto array = py::reinterpret_borrow<py::array>(given);
  if (!array.dtype().is(dtype)) return py::none();
  return packed(array.data(), array.shape(), array.strides(), array.ndim());
}

template <class Word>
Word word_at(const void* start, int64_t place) {
  static_assert(sizeof(Word) <= sizeof(uint64_t));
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
      requires_grad_(interned("requires_grad")) {}

std::optional<dlpack::Tensor> TensorReader::view(const py::handle& tensor) const {
  if (auto found = read_directly(tensor)) return found;
  const std::byte* own = description_if_plain(tensor);
  if (!own) return std::nullopt;
  if (word_at<uint64_t>(own, shortcut_->autograd) != 0 &&
      py::getattr(tensor, requires_grad_).ptr() != Py_False) {
    return std::nullopt;
  }
  const auto found = locate(tensor);
  if (!found) return std::nullopt;
  const size_t number = word_at<uint16_t>(description_of(tensor), shortcut_->rank + kDtypeAt);
  const bool whole_bytes = found->dtype.lanes == 1 && found->dtype.bits % 8 == 0;
  if (whole_bytes && number < dtypes_.size()) dtypes_[number] = found->dtype;
  return found;
}

std::vector<dlpack::Tensor> TensorReader::views(std::span<PyObject* const> tensors) const {
  prefetch(tensors);
  std::vector<dlpack::Tensor> found;
  found.reserve(tensors.size());
  bool asked = false;
  for (const py::handle tensor : tensors) {
    if (const auto direct = read_directly(tensor)) {
      found.push_back(*direct);
      __builtin_prefetch(direct->data);
    } else if (view(tensor)) {
      asked = true;
    } else {
      return {};
    }
  }
  if (!asked) return found;
  // torch may have given up the GIL as it was asked, so the addresses are taken again.
  found.clear();
  for (const py::handle tensor : tensors) {
    auto again = read_directly(tensor);
    if (!again) again = locate(tensor);
    if (!again) return {};
    found.push_back(*again);
  }
  return found;
}

// Each step is done for all tensors before the next, so that their cache misses overlap.
void TensorReader::prefetch(std::span<PyObject* const> tensors) const {
  if (!works()) return;
  for (PyObject* tensor : tensors) __builtin_prefetch(tensor);
  const int64_t bytes = shortcut_->keys * int64_t{sizeof(uint64_t)} + kCacheLine;
  for (const py::handle tensor : tensors) {
    if (!py::type::handle_of(tensor).is(type_)) return;
    const std::byte* description = description_of(tensor);
    for (int64_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(description + at);
  }
  for (const py::handle tensor : tensors) {
    const auto* storage = word_at<const uint64_t*>(description_of(tensor), shortcut_->storage);
    if (storage) __builtin_prefetch(storage + shortcut_->memory);
  }
}

// Declines whatever is out of the ordinary, for torch to judge.
inline std::optional<dlpack::Tensor> TensorReader::read_directly(const py::handle& tensor) const {
  const std::byte* own = description_if_plain(tensor);
  if (!own || word_at<uint64_t>(own, shortcut_->autograd) != 0) return std::nullopt;
  auto* words = const_cast<int64_t*>(reinterpret_cast<const int64_t*>(own)) + shortcut_->rank;
  const size_t number = word_at<uint16_t>(words, kDtypeAt);
  const auto* storage = word_at<const std::byte*>(own, shortcut_->storage);
  if (words[0] > kAxesInPlace || words[kCountAt] <= 0 || !storage || number >= dtypes_.size()) {
    return std::nullopt;
  }
  const dlpack::DataType dtype = dtypes_[number];
  auto* memory = word_at<std::byte*>(storage, shortcut_->memory);
  if (dtype.lanes == 0 || !memory) return std::nullopt;
  return dlpack::Tensor{.data = memory + words[kOffsetAt] * (dtype.bits / 8),
                        .device_type = dlpack::kCpu,
                        .device_id = 0,
                        .rank = static_cast<std::int32_t>(words[0]),
                        .dtype = dtype,
                        .shape = words + kSizesAt,
                        .strides = words + kStridesAt,
                        .byte_offset = 0};
}

bool TensorReader::reads_directly(const py::handle& tensor) const {
  return read_directly(tensor).has_value();
}

std::optional<dlpack::Tensor> TensorReader::locate(const py::handle& tensor) const {
  if (!description_if_plain(tensor)) return std::nullopt;
  dlpack::Tensor found{};
  if (exchange_->view(tensor.ptr(), &found) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (found.device_type != dlpack::kCpu || (found.rank > 0 && !found.strides)) return std::nullopt;
  found.data = static_cast<std::byte*>(found.data) + std::exchange(found.byte_offset, 0);
  return found;
}

// torch gives an address also for a tensor that has no memory of its own, so only its dispatch keys
// can tell that it is dense, on the CPU, and neither lazy nor a wrapper. Null if it is not.
inline const std::byte* TensorReader::description_if_plain(const py::handle& tensor) const {
  if (!works() || !py::type::handle_of(tensor).is(type_)) return nullptr;
  const std::byte* own = description_of(tensor);
  const auto keys = word_at<uint64_t>(own, shortcut_->keys);
  return keys == shortcut_->plain_keys || keys == shortcut_->inference_keys ? own : nullptr;
}

const std::byte* TensorReader::description_of(const py::handle& tensor) const {
  return word_at<const std::byte*>(tensor.ptr(), shortcut_->description);
}

void bind_tensors(py::module_& module) {
  module.attr("array_layout") = quick_function<2>(
      "array_layout", "array_layout(arg0: object, arg1: object) -> object",
      [](const py::handle& array, const py::handle& dtype) { return array_layout(array, dtype); });

  using Places =
      std::tuple<int64_t, int64_t, int64_t, int64_t, int64_t, uint64_t, uint64_t, int64_t>;
  py::classh<TensorReader>(module, "TensorReader")
      .def(py::init([](const py::handle& type, const std::optional<Places>& found) {
        if (!found) return TensorReader(type, std::nullopt);
        const auto gather = [](auto... each) { return TensorReader::Shortcut{each...}; };
        return TensorReader(type, std::apply(gather, *found));
      }))
      .def_property_readonly("works", &TensorReader::works)
      .def("reads_directly", &TensorReader::reads_directly)
      .def("stated_layout_of",
           [](const TensorReader& self, const py::handle& tensor) {
             return layout_of(self.locate(tensor));
           })
      .def_property_readonly("layout_of", [](std::shared_ptr<const TensorReader> self) {
        return quick_function<1>("layout_of", nullptr,
                                 [self = std::move(self)](const py::handle& tensor) {
                                   return layout_of(self->view(tensor));
                                 });
      });
}

}  // namespace batchloom
