// `ByShard`, and what its shards may hold.
#include "batchloom/plan/by_shard.h"

#include "batchloom/core/data_error.h"
#include "batchloom/plan/shards/bucketed.h"
#include "batchloom/plan/shards/chunked.h"
#include "batchloom/plan/shards/packed.h"
#include "batchloom/plan/shards/rows.h"
#include "bindings/python/from_threads.h"
#include "bindings/python/gil.h"

namespace batchloom {
namespace {

// No Python object may leave, since a stream's threads hold an error without the GIL.
Indices ask_for_offsets(py::handle read, int64_t shard) {
  Indices offsets;
  std::optional<DataError> failure;
  with_python([&] {
    try {
      const auto found = call(read, py::int_(shard)).cast<Vector<int64_t>>();
      offsets.assign(as_span(found).begin(), as_span(found).end());
    } catch (const py::error_already_set& error) {
      if (!error.matches(PyExc_Exception)) throw;
      failure.emplace(error.matches(PyExc_OSError) ? DataError::Kind::file : DataError::Kind::value,
                      py::str(error.value()));
    }
  });
  if (failure) throw DataError(*failure);
  if (offsets.empty()) throw std::runtime_error("reading a shard's lengths was interrupted");
  return offsets;
}

}  // namespace

void bind_by_shard(py::module_& module) {
  py::classh<ShardContents>(module, "ShardContents").def("sizes", [](const ShardContents& self) {
    return std::vector(self.sizes().begin(), self.sizes().end());
  });
  py::classh<ShardRows, ShardContents>(module, "ShardRows")
      .def(py::init([](const Vector<int64_t>& rows) { return ShardRows(as_span(rows)); }));
  py::classh<ShardChunks, ShardContents>(module, "ShardChunks")
      .def(py::init([](const std::string& column, const Vector<int64_t>& rows,
                       const Vector<int64_t>& frames, int64_t length, int64_t before, int64_t after,
                       int64_t block, py::handle read) {
             close_python_to_threads_at_exit();
             return ShardChunks(column, as_span(rows), as_span(frames), {length, before, after},
                                block, [=](int64_t shard) { return ask_for_offsets(read, shard); });
           }),
           py::keep_alive<1, 9>());
  py::classh<ShardPacking, ShardContents>(module, "ShardPacking")
      .def(py::init(
               [](const py::handle& lengths, OverlongPolicy policy, const Vector<int64_t>& rows) {
                 return build<ShardPacking>(borrow<int64_t>(lengths), policy, as_span(rows));
               }),
           py::keep_alive<1, 2>())
      .def("entries", &ShardPacking::entries);
  py::classh<ShardBuckets, ShardContents>(module, "ShardBuckets")
      .def(py::init([](const std::shared_ptr<const Buckets>& buckets, const Vector<int64_t>& rows) {
             return build<ShardBuckets>(buckets, as_span(rows));
           }),
           py::keep_alive<1, 2>())
      .def("entries", &ShardBuckets::entries);

  py::classh<ByShard, Plan>(module, "ByShard")
      .def(
          py::init([](const std::shared_ptr<const ShardContents>& contents,
                      const Vector<int64_t>& part_shards, const std::shared_ptr<const Blend>& blend,
                      int64_t batch_size, int64_t window, bool shuffle, bool drop_last) {
            return ByShard(contents, as_span(part_shards), blend,
                           {batch_size, window, shuffle, drop_last});
          }),
          py::keep_alive<1, 2>());
}

}  // namespace batchloom
