// The part of the DLPack 1.x binary interface that we use. The field order is the standard's.
#pragma once

#include <cstdint>

namespace batchloom::dlpack {

constexpr const char* kExchangeAttribute = "__dlpack_c_exchange_api__";
constexpr const char* kExchangeCapsule = "dlpack_exchange_api";
constexpr std::uint32_t kMajor = 1;
constexpr std::int32_t kCpu = 1;

struct Version {
  std::uint32_t major_number;
  std::uint32_t minor_number;
};

struct DataType {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
};

struct Tensor {
  void* data;
  std::int32_t device_type;
  std::int32_t device_id;
  std::int32_t rank;
  DataType dtype;
  std::int64_t* shape;
  std::int64_t* strides;  // in items
  std::uint64_t byte_offset;
};

struct ManagedTensor {
  Version version;
  void* context;
  void (*deleter)(ManagedTensor*);
  std::uint64_t flags;
  Tensor tensor;
};

// A framework's table of C entry points. Each returns 0, or sets a Python error.
struct Exchange {
  Version version;
  const Exchange* older;
  void* allocate;
  int (*from_object)(void* object, ManagedTensor** out);
  int (*to_object)(ManagedTensor* tensor, void** out);  // takes ownership
  int (*view)(void* object, Tensor* out);               // borrows, and may be null
};

}  // namespace batchloom::dlpack
