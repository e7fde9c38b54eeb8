// Bytes and paths, to and from Python.
#pragma once

#include "batchloom/gather/bytes/source.h"
#include "bindings/python/gil.h"

namespace batchloom {

// They last as long as the caller's object.
inline Bytes bytes_in(const py::handle& object) {
  const auto bytes = object.cast<py::bytes>();
  const auto text = bytes.operator std::string_view();
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

inline py::bytes as_bytes(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline py::object as_text(const std::string& path) {
  return steal_or_raise(PyUnicode_DecodeFSDefaultAndSize(path.data(), std::ssize(path)));
}

inline std::string as_path(const py::handle& text) {
  return steal_or_raise(PyUnicode_EncodeFSDefault(text.ptr())).cast<std::string>();
}

}  // namespace batchloom
