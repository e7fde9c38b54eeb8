// Both ends of the memory through which a worker's batches reach its parent.
#include "batchloom/core/shared_pool.h"

#include <system_error>

#include "bindings/python/gil.h"
#include "bindings/runtime/tensors.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace batchloom {
namespace {

// Never destroyed, since a pool's thread may ask it for memory at any time.
SharedPool* pool_of_this_worker = nullptr;

py::object bytes_or_none(Lease lease, int64_t bytes) {
  if (!lease) return py::none();
  std::byte* data = lease.get();
  return owned_bytes(data, bytes, std::move(lease));
}

// glibc gives a large sample's pages back as soon as it is freed, and the next one faults them in.
void keep_heap() {
#ifdef __GLIBC__
  // NOLINTBEGIN(concurrency-mt-unsafe): it takes the allocator's own lock
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  // NOLINTEND(concurrency-mt-unsafe)
#endif
}

}  // namespace

void bind_shared_pool(py::module_& module) {
  module.attr("least_shared_bytes") = SharedPool::kLeastBytes;
  module.def("keep_heap", &keep_heap);

  py::classh<SharedPool>(module, "SharedPool")
      .def(py::init<int64_t>())
      .def("empty", [](SharedPool& self,
                       int64_t bytes) { return bytes_or_none(self.acquire(bytes), bytes); })
      .def("lend",
           [](SharedPool& self, std::uintptr_t address) -> py::object {
             const auto ticket = self.lend(reinterpret_cast<const std::byte*>(address));
             if (!ticket) return py::none();
             return py::make_tuple(ticket->segment, ticket->offset, ticket->descriptor);
           })
      .def("end_batch", &SharedPool::end_batch)
      .def("serve_all_pools", [](const py::object& self) {
        pool_of_this_worker = self.inc_ref().cast<SharedPool*>();
        Pool::draw_from([](int64_t bytes) { return pool_of_this_worker->acquire(bytes); });
      });

  py::classh<SharedSegment>(module, "SharedSegment")
      .def(py::init([](int descriptor) {
        try {
          return SharedSegment::map(descriptor);
        } catch (const std::system_error& error) {
          py::set_error(PyExc_OSError, py::make_tuple(error.code().value(), error.what()));
          throw py::error_already_set();
        }
      }))
      .def("adopt", [](SharedSegment& self, int64_t offset,
                       int64_t bytes) { return bytes_or_none(self.adopt(offset, bytes), bytes); })
      .def_property_readonly("finished", &SharedSegment::finished)
      .def("close", &SharedSegment::close);
}

}  // namespace batchloom
