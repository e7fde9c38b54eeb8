// PyTorch Geometric's collate: the tensors of graphs, read where they lie and laid end to end.
#include <array>
#include <cstring>

#include "batchloom/core/memory.h"
#include "batchloom/core/pool.h"
#include "bindings/python/gil.h"
#include "bindings/python/values.h"
#include "bindings/runtime/tensors.h"

namespace batchloom {
namespace {

constexpr int kMostAxes = 6;
constexpr int64_t kIdleBuffers = 16;
constexpr int64_t kPrefetchedBytes = 1024;  // of a tensor; the processor foresees the rest
constexpr int64_t kPiecesAhead = 6;
constexpr dlpack::DataType kInt64{0, 64, 1};
constexpr dlpack::DataType kInt32{0, 32, 1};

using Axes = std::array<int64_t, kMostAxes>;

bool same(const dlpack::DataType& one, const dlpack::DataType& other) {
  return one.code == other.code && one.bits == other.bits && one.lanes == other.lanes;
}

// One graph's tensor. A scalar counts as a vector of length 1.
struct Piece {
  const std::byte* data;
  Axes shape{1};
  Axes strides{1};  // in items

  explicit Piece(const dlpack::Tensor& view) : data(static_cast<const std::byte*>(view.data)) {
    // Of a fixed length, or the compiler would call memcpy for two numbers.
    for (int axis = 0; axis < kMostAxes; ++axis) {
      if (axis >= view.rank) continue;
      shape[axis] = view.shape[axis];
      strides[axis] = view.strides[axis];
    }
  }

  int64_t items(int rank) const {
    int64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
    return count;
  }

  bool in_c_order(int rank) const {
    int64_t unit = 1;
    for (int axis = rank - 1; axis >= 0; unit *= shape[axis--]) {
      if (strides[axis] != unit) return false;
    }
    return true;
  }
};

// Calls `line(from, to, count, step)` for each run along the last axis. All four are in items.
template <class Line>
void for_lines(const Piece& piece, const Axes& strides, int rank, const Line& line, int axis = 0,
               int64_t from = 0, int64_t to = 0) {
  if (axis == rank - 1) return line(from, to, piece.shape[axis], piece.strides[axis]);
  for (int64_t i = 0; i < piece.shape[axis]; ++i) {
    for_lines(piece, strides, rank, line, axis + 1, from + i * piece.strides[axis],
              to + i * strides[axis]);
  }
}

// `Item` is unsigned, so that a sum wraps around as torch's does.
template <class Item>
void copy_items(const Piece& piece, std::byte* target, const Axes& strides, int rank,
                int64_t shift) {
  constexpr int64_t kBytes = sizeof(Item);
  for_lines(piece, strides, rank, [&](int64_t from, int64_t to, int64_t count, int64_t step) {
    const std::byte* source = piece.data + from * kBytes;
    Item* out = reinterpret_cast<Item*>(target) + to;
    const auto run = [=](auto known_step) {
      for (int64_t i = 0; i < count; ++i) {
        Item item;
        std::memcpy(&item, source + i * known_step * kBytes, kBytes);  // it may not be aligned
        out[i] = static_cast<Item>(item + static_cast<Item>(shift));
      }
    };
    step == 1 ? run(std::integral_constant<int64_t, 1>{}) : run(step);
  });
}

// Null for a size of item that has none.
auto* copier_for(int64_t item_bytes) {
  return item_bytes == 1   ? copy_items<std::uint8_t>
         : item_bytes == 2 ? copy_items<std::uint16_t>
         : item_bytes == 4 ? copy_items<std::uint32_t>
         : item_bytes == 8 ? copy_items<std::uint64_t>
                           : nullptr;
}

void prefetch(const void* start, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kCacheLine) {
    __builtin_prefetch(static_cast<const std::byte*>(start) + at);
  }
}

// With the words before it, where Python keeps the way to its attributes.
void prefetch_object(const PyObject* object) { prefetch(object - 2, 2 * kCacheLine); }

void prefetch_entries(const py::object& dict) {
  const auto* own = reinterpret_cast<const PyDictObject*>(dict.ptr());
  prefetch(own->ma_keys, 3 * kCacheLine);
  if (own->ma_values) prefetch(own->ma_values, kCacheLine);
}

// Its methods return None for what PyG's own code has to collate, or to refuse. They copy under
// the GIL, without which another thread could move a tensor's memory.
class GraphJoiner {
 public:
  GraphJoiner(TensorReader reader, py::object graph_type, py::object store_type)
      : reader_(std::move(reader)),
        graph_type_(std::move(graph_type)),
        store_type_(std::move(store_type)) {
    if (!reader_.works()) throw py::value_error("this torch does not let C++ read its tensors");
    pool_.keep_idle(kIdleBuffers);
  }

  // By name, the list of every graph's value. The graphs must have the same names in one order.
  py::object attributes(const py::list& graphs) const {
    // Step by step for all graphs, so that their cache misses overlap.
    std::vector<py::object> found;
    found.reserve(graphs.size());
    for (const py::handle graph : graphs) {
      prefetch_object(graph.ptr());
      found.push_back(py::reinterpret_borrow<py::object>(graph));
    }
    if (found.empty() || !descend(found, graph_type_, store_) ||
        !descend(found, store_type_, mapping_)) {
      return py::none();
    }
    for (const py::object& mapping : found) {
      if (!PyDict_CheckExact(mapping.ptr()) ||
          PyDict_GET_SIZE(mapping.ptr()) != PyDict_GET_SIZE(found[0].ptr())) {
        return py::none();
      }
      prefetch_entries(mapping);
    }
    py::dict columns;
    std::vector<PyObject*> row(found.size());
    std::vector<Py_ssize_t> positions(found.size());
    for (const auto first : py::reinterpret_borrow<py::dict>(found[0])) {
      if (!PyUnicode_CheckExact(first.first.ptr())) return py::none();
      const py::list values(found.size());
      for (size_t i = 0; i < found.size(); ++i) {
        PyObject* name = nullptr;
        if (!PyDict_Next(found[i].ptr(), &positions[i], &name, &row[i]) ||
            (name != first.first.ptr() &&
             (!PyUnicode_CheckExact(name) || PyUnicode_Compare(name, first.first.ptr()) != 0))) {
          return py::none();
        }
        __builtin_prefetch(row[i]);
      }
      for (size_t i = 0; i < row.size(); ++i) PyList_SET_ITEM(values.ptr(), i, Py_NewRef(row[i]));
      columns[first.first] = values;
    }
    return columns;
  }

  // The tensors joined along their first or their last axis, where each starts, and what was added
  // to each. `nodes` is None, or where each graph's nodes start, which is what is added.
  py::object join(const py::list& tensors, bool along_last, const py::object& nodes) {
    // Before the tensors are read, since this gives up the GIL.
    const auto firsts =
        nodes.is_none() ? std::span<const int64_t>() : starts_in(nodes, std::ssize(tensors));
    std::vector<Piece> pieces;
    dlpack::Tensor first{};
    if (!read(tensors, pieces, first)) return py::none();
    const int rank = std::max(first.rank, 1);
    const int joined = along_last ? rank - 1 : 0;
    const int64_t count = std::ssize(pieces);
    const int64_t item_bytes = first.dtype.bits / 8;
    const auto copy = copier_for(item_bytes);
    // From four axes on, torch may give the result the memory format of its parts.
    if (!copy || (rank >= 4 && !pieces[0].in_c_order(rank))) return py::none();
    if (!nodes.is_none() && !same(first.dtype, kInt64) && !same(first.dtype, kInt32)) {
      return py::none();
    }

    const auto [starts_tensor, starts] = integers(count + 1);
    starts[0] = 0;
    for (int64_t i = 0; i < count; ++i) {
      for (int axis = 0; axis < rank; ++axis) {
        if (axis != joined && pieces[i].shape[axis] != pieces[0].shape[axis]) return py::none();
      }
      starts[i + 1] = starts[i] + pieces[i].shape[joined];
    }
    const auto [shifts_tensor, shifts] = integers(count);
    if (nodes.is_none()) {
      std::fill_n(shifts, count, 0);
    } else {
      std::copy_n(firsts.begin(), count, shifts);
    }

    Axes shape = pieces[0].shape;
    shape[joined] = starts[count];
    Axes strides{};
    int64_t items = 1;
    for (int axis = rank - 1; axis >= 0; --axis) {
      strides[axis] = items;
      if (__builtin_mul_overflow(items, shape[axis], &items) || items >> 48 != 0) return py::none();
    }
    const auto [result, memory] = allocate(first.dtype, std::span(shape).first(rank), items);
    for (int64_t i = 0; i < count; ++i) {
      if (const int64_t next = i + kPiecesAhead; next < count) {
        prefetch(pieces[next].data,
                 std::min(pieces[next].items(rank) * item_bytes, kPrefetchedBytes));
      }
      const Piece& piece = pieces[i];
      const int64_t bytes = piece.items(rank) * item_bytes;
      if (bytes == 0) continue;
      std::byte* target = memory + starts[i] * strides[joined] * item_bytes;
      if (joined == 0 && shifts[i] == 0 && piece.in_c_order(rank)) {
        std::memcpy(target, piece.data, bytes);
      } else {
        copy(piece, target, strides, rank, shifts[i]);
      }
    }
    return py::make_tuple(result, starts_tensor, shifts_tensor);
  }

  // For items that each graph has from these starts on: the graph of each, and the starts again.
  py::tuple owners(const py::object& starts_tensor, int64_t graphs) {
    const auto starts = starts_in(starts_tensor, graphs);
    const auto [owners_tensor, numbers] = integers(starts.back());
    for (int64_t i = 0; i < graphs; ++i) std::fill(numbers + starts[i], numbers + starts[i + 1], i);
    const auto [copy_tensor, copy] = integers(graphs + 1);
    std::ranges::copy(starts, copy);
    return py::make_tuple(owners_tensor, copy_tensor);
  }

 private:
  // Replaces each object, which must be of exactly this type, by an attribute of its own.
  static bool descend(std::vector<py::object>& objects, const py::object& type,
                      const py::object& name) {
    for (py::object& object : objects) {
      if (!py::type::handle_of(object).is(type)) return false;
      object = steal_or_raise(PyObject_GenericGetDict(object.ptr(), nullptr));
    }
    for (const py::object& dict : objects) prefetch_entries(dict);
    std::vector<PyObject*> found(objects.size());
    for (size_t i = 0; i < objects.size(); ++i) {
      found[i] = PyDict_GetItem(objects[i].ptr(), name.ptr());
      if (!found[i]) return false;
      prefetch_object(found[i]);
    }
    for (size_t i = 0; i < objects.size(); ++i) {
      objects[i] = py::reinterpret_borrow<py::object>(found[i]);
    }
    return true;
  }

  // False unless all are plain tensors of one dtype and rank.
  bool read(const py::list& tensors, std::vector<Piece>& pieces, dlpack::Tensor& first) const {
    const std::vector<dlpack::Tensor> views = reader_.views(items_of(tensors));
    if (views.empty()) return false;
    first = views[0];
    if (first.rank > kMostAxes || first.dtype.lanes != 1 || first.dtype.bits % 8 != 0) return false;
    pieces.reserve(views.size());
    return std::ranges::all_of(views, [&](const dlpack::Tensor& view) {
      if (view.rank != first.rank || !same(view.dtype, first.dtype)) return false;
      const Piece& piece = pieces.emplace_back(view);
      return piece.data || piece.items(first.rank) == 0;
    });
  }

  std::span<const int64_t> starts_in(const py::object& tensor, int64_t graphs) const {
    const auto view = reader_.view(tensor);
    if (view && view->rank == 1 && same(view->dtype, kInt64) && view->shape[0] == graphs + 1 &&
        view->strides[0] == 1) {
      const std::span starts(static_cast<const int64_t*>(view->data), graphs + 1);
      if (starts[0] == 0 && std::ranges::is_sorted(starts)) return starts;
    }
    throw py::value_error("expected where each graph starts, in ascending order from 0");
  }

  std::pair<py::object, std::byte*> allocate(dlpack::DataType dtype, std::span<const int64_t> shape,
                                             int64_t items) {
    if (items >> 48 != 0) throw std::bad_alloc();
    Buffer buffer = pool_.acquire(items * (dtype.bits / 8));
    std::byte* data = buffer->data;
    return {tensor_in(std::move(buffer), reader_.exchange(), dtype, shape), data};
  }

  std::pair<py::object, int64_t*> integers(int64_t count) {
    auto [tensor, data] = allocate(kInt64, {&count, 1}, count);
    return {std::move(tensor), reinterpret_cast<int64_t*>(data)};
  }

  TensorReader reader_;
  py::object graph_type_;
  py::object store_type_;
  py::object store_ = interned("_store");
  py::object mapping_ = interned("_mapping");
  Pool pool_{tensor_header_bytes(kMostAxes)};
};

}  // namespace

void bind_graph_joiner(py::module_& module) {
  py::classh<GraphJoiner>(module, "GraphJoiner")
      .def(py::init<TensorReader, py::object, py::object>())
      .def("attributes", &GraphJoiner::attributes)
      .def("join", &GraphJoiner::join)
      .def("owners", &GraphJoiner::owners);
}

}  // namespace batchloom
