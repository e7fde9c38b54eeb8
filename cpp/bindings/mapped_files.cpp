#include "batchloom/core/file_guard.h"
#include "bindings/python/errors.h"
#include "bindings/python/from_threads.h"
#include "bindings/python/gil.h"

namespace batchloom {
namespace {

// NumPy or torch has read zeros in place of a file's lost end. The error comes as Ctrl-C would,
// before the main thread's next instruction.
void raise_soon(const std::shared_ptr<MappedFile>& file) {
  static std::atomic<bool> pending = false;  // one operation may fault many times
  if (pending.exchange(true)) return;
  // The mapping may be gone by then, and its addresses someone else's.
  on_main_thread([watch = std::weak_ptr(file), error = file->error()] {
    pending = false;
    try {
      if (const auto mapped = watch.lock()) mapped->refuse();
      throw FileError(error);
    } catch (const std::exception&) {
      raise_current_exception();
    }
  });
}

// Python holds addresses as integers.
std::byte* pointer_to(std::uintptr_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

void bind_mapped_files(py::module_& module) {
  MappedFile::on_stray_read = raise_soon;

  py::classh<MappedFile>(module, "MappedFile")
      .def(py::init([](const py::bytes& path, std::uintptr_t address, size_t size,
                       std::optional<std::tuple<int, int64_t, bool>> given) {
        std::optional<MappedFile::Frozen> frozen;
        if (given) frozen = {std::get<0>(*given), std::get<1>(*given), std::get<2>(*given)};
        return std::make_shared<MappedFile>(path, std::span(pointer_to(address), size), frozen);
      }));
  module.def("mapped_file_at",
             [](std::uintptr_t address) { return MappedFile::at(pointer_to(address)); });

  py::classh<FileGuard>(module, "FileGuard")
      .def(py::init<std::vector<std::shared_ptr<MappedFile>>>())
      .def("check", py::overload_cast<>(&FileGuard::check, py::const_))
      .def("read", [](const FileGuard& self, const py::handle& read) {
        py::object result;
        self.reading([&] { result = call(read); });
        self.check();
        return result;
      });
}

}  // namespace batchloom
