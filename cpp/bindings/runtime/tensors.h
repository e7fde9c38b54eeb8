// Reading other libraries' arrays in place, and giving them memory of ours.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "batchloom/core/pool.h"
#include "bindings/bindings.h"
#include "bindings/runtime/dlpack.h"

namespace batchloom {

// Null if the type has no DLPack exchange table that we know.
const dlpack::Exchange* exchange_of(const py::handle& type);

// The header space that `tensor_in` needs in a buffer.
constexpr int64_t tensor_header_bytes(int64_t rank) {
  return static_cast<int64_t>(sizeof(dlpack::ManagedTensor) + 2 * rank * sizeof(int64_t));
}

// A tensor in C order, which returns the buffer to its pool when its last view dies.
py::object tensor_in(Buffer buffer, const dlpack::Exchange& exchange, dlpack::DataType dtype,
                     std::span<const int64_t> sizes);

// Views torch's tensors, at a few nanoseconds each if they are plain.
class TensorReader {
 public:
  // Where a tensor can be read without a call, in words. torch/_tensor_reader.py finds it.
  struct Shortcut {
    int64_t description;  // in the Python object
    int64_t storage;      // in that description, as are the next three
    int64_t autograd;     // null unless the tensor may need gradients
    int64_t rank;         // which the sizes, strides, offset, count of items and dtype follow
    int64_t keys;
    uint64_t plain_keys;      // what `keys` has for a dense tensor on the CPU that is not lazy
    uint64_t inference_keys;  // and for one that was made in inference mode
    int64_t memory;           // in the storage
  };

  TensorReader(const py::handle& tensor_type, std::optional<Shortcut> shortcut);

  // False under a torch before 2.10, or with no shortcut. Then `view` declines everything.
  bool works() const { return shortcut_ && exchange_ && exchange_->view; }
  bool reads_directly(const py::handle& tensor) const;  // or else `view` asks torch

  // Valid until the tensor next changes. Declines subclasses, other devices and layouts, tensors
  // that need gradients, lazy conjugates and negations, and wrappers. It cannot see a forward
  // gradient.
  std::optional<dlpack::Tensor> view(const py::handle& tensor) const;

  // The same for many, and quicker where they have left the cache. Empty if it declines one.
  std::vector<dlpack::Tensor> views(std::span<PyObject* const> tensors) const;

  // Where torch itself says that a plain tensor lies, whether or not it needs gradients.
  std::optional<dlpack::Tensor> locate(const py::handle& tensor) const;

  // Only if it `works`.
  const dlpack::Exchange& exchange() const { return *exchange_; }

 private:
  std::optional<dlpack::Tensor> read_directly(const py::handle& tensor) const;
  const std::byte* description_if_plain(const py::handle& tensor) const;
  void prefetch(std::span<PyObject* const> tensors) const;
  const std::byte* description_of(const py::handle& tensor) const;

  py::object type_;
  std::optional<Shortcut> shortcut_;
  const dlpack::Exchange* exchange_;
  py::object requires_grad_;
  // By torch's number, the dtypes that it has described so far. The GIL guards them.
  mutable std::array<dlpack::DataType, 64> dtypes_{};
};

// A NumPy array of bytes, which keeps `owner` until its last view dies.
template <class Owner>
py::array owned_bytes(std::byte* data, int64_t bytes, Owner owner) {
  auto kept = std::make_unique<Owner>(std::move(owner));
  const py::capsule base(kept.get(), [](void* self) { delete static_cast<Owner*>(self); });
  static_cast<void>(kept.release());  // NOLINT(bugprone-unused-return-value): the capsule has it
  return py::array_t<std::uint8_t>(bytes, reinterpret_cast<std::uint8_t*>(data), base);
}

}  // namespace batchloom
