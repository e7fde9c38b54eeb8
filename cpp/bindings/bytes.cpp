// Sources of encoded rows.
#include "batchloom/gather/bytes/joined.h"
#include "batchloom/gather/bytes/listed.h"
#include "batchloom/gather/bytes/tar.h"
#include "bindings/python/strings.h"

namespace batchloom {

void bind_bytes(py::module_& module) {
  py::classh<ByteSource>(module, "ByteSource")
      // The bytes of one row, or its path if it is a file that cannot be read or lacks the
      // signature.
      .def("read",
           [](const ByteSource& self, int64_t row, const py::bytes& signature) -> py::object {
             // The source is never changed, and what it borrows is kept by the caller.
             const Encoded own =
                 without_gil([&, start = bytes_in(signature)] { return self.read(row, start); });
             return own.path && own.bytes.empty() ? as_text(*own.path) : as_bytes(own.bytes);
           });

  // Strings are paths. Bytes are rows, and are borrowed.
  py::classh<ListedBytes, ByteSource>(module, "ListedBytes")
      .def(py::init([](const py::list& given) {
        std::vector<ListedBytes::Item> items;
        items.reserve(given.size());
        for (const py::handle item : given) {
          if (py::isinstance<py::bytes>(item)) {
            items.emplace_back(bytes_in(item));
          } else {
            items.emplace_back(as_path(item));
          }
        }
        return ListedBytes(std::move(items));
      }));

  using Strings = std::pair<ArrayView, std::shared_ptr<const Offsets>>;
  py::classh<JoinedBytes, ByteSource>(module, "JoinedBytes")
      .def(py::init([](int64_t size, const Strings& rows, const std::optional<Strings>& indexes) {
        std::optional<JoinedBytes::Strings> own;
        if (indexes) own = {indexes->first, indexes->second};
        return JoinedBytes(size, {rows.first, rows.second}, std::move(own));
      }));

  py::classh<TarBytes, ByteSource>(module, "TarBytes")
      .def(py::init([](const py::str& path, const py::handle& members) {
        return TarBytes(as_path(path), borrow<int64_t>(members));
      }));
  module.def("tar_header_digest",
             [](const py::bytes& header) { return TarBytes::digest(bytes_in(header)); });
}

}  // namespace batchloom
