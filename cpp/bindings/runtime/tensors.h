// Reading other libraries' arrays in place, and giving them memory of ours.
#pragma once

#include <optional>

#include "bindings/bindings.h"
#include "bindings/runtime/dlpack.h"

namespace batchloom {

// Null if the type has no DLPack exchange table that we know.
const dlpack::Exchange* exchange_of(const py::handle& type);

// Views torch's tensors, at tens of nanoseconds each.
class TensorReader {
 public:
  explicit TensorReader(const py::handle& tensor_type);

  // False under a torch before 2.10, where `view` declines everything.
  bool works() const { return exchange_ && exchange_->view; }

  // Valid until the tensor next changes. Declines subclasses, other devices and layouts, tensors
  // that need gradients, and lazy conjugates and negations.
  std::optional<dlpack::Tensor> view(const py::handle& tensor) const;

 private:
  py::object type_;
  const dlpack::Exchange* exchange_;
  py::str requires_grad_{"requires_grad"};
  py::object is_neg_;
  py::object is_conj_;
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
