#include "bindings/torch/route.h"

#include <algorithm>
#include <numeric>

#include "bindings/python/values.h"
#include "bindings/runtime/change_checks.h"

namespace batchloom {
namespace {

// The last field of a route.
enum class RouteKind { kRows, kLookup, kParts };

py::handle field(const py::handle& tuple, int64_t place) {
  return PyTuple_GET_ITEM(tuple.ptr(), place);
}

int64_t number_in(const py::handle& tuple, int64_t place) {
  return PyLong_AsLongLong(field(tuple, place).ptr());
}

// As Python counts, from the end if negative. False if one is outside.
bool wrap_around(std::vector<int64_t>& positions, int64_t size) {
  const auto is_row = [=](int64_t position) {
    return static_cast<uint64_t>(position) < static_cast<uint64_t>(size);
  };
  if (std::ranges::all_of(positions, is_row)) return true;
  for (int64_t& position : positions) position += position < 0 ? size : 0;
  return std::ranges::all_of(positions, is_row);
}

// The usual case, and worth some care: a shuffled list misses the cache twice for each index.
bool look_up_ints(const py::handle& sequence, std::vector<int64_t>& positions) {
  const auto items = items_of(sequence);
  for (const int64_t position : positions) {
    __builtin_prefetch(static_cast<const void*>(&items[position]));
  }
  for (const int64_t position : positions) __builtin_prefetch(items[position]);
  std::vector<int64_t> found(positions.size());
  int64_t* out = found.data();
  for (const int64_t position : positions) {
    if (!read_int(items[position], *out++)) return false;
  }
  positions.swap(found);
  return true;
}

// The part whose rows hold `index`, as `bisect_right` finds it. -1 for a list that is not of ints.
int64_t part_of(const py::handle& ends, int64_t index, int64_t& start) {
  int64_t low = 0;
  int64_t high = PyList_GET_SIZE(ends.ptr());
  start = 0;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    int64_t end = 0;
    if (!read_int(PyList_GET_ITEM(ends.ptr(), middle), end)) return -1;
    if (index < end) {
      high = middle;
    } else {
      low = middle + 1;
      start = end;
    }
  }
  return low;
}

}  // namespace

bool Router::read(const py::handle& sequence, IndexList& indices) const {
  const Py_ssize_t size = PyObject_Size(sequence.ptr());
  if (size < 0) PyErr_Clear();
  if (size <= 0) return false;
  indices.values.resize(size);
  std::iota(indices.values.begin(), indices.values.end(), 0);
  return look_up(sequence, indices);
}

bool Router::look_up(const py::handle& sequence, IndexList& positions) const {
  if (is_list_or_tuple(sequence)) {
    if (!wrap_around(positions.values, PySequence_Fast_GET_SIZE(sequence.ptr()))) return false;
    positions.types = IndexList::kInt;
    if (look_up_ints(sequence, positions.values)) return true;
  }
  const Vector<int64_t> given(std::ssize(positions.values), positions.values.data());
  const py::object found = call(look_up_, sequence, given);
  if (found.is_none()) return false;
  const auto values = borrow<int64_t>(field(found, 0));
  positions = {{values.begin(), values.end()}, number_in(found, 1)};
  return true;
}

Outcome Router::follow(const py::handle& route, IndexList& indices) const {
  switch (static_cast<RouteKind>(number_in(route, PyTuple_GET_SIZE(route.ptr()) - 1))) {
    case RouteKind::kRows: {
      const bool from_end = field(route, 2).ptr() == Py_True;
      const bool covered = (indices.types & ~number_in(route, 1)) == 0 &&
                           (from_end || std::ranges::min(indices.values) >= 0) &&
                           wrap_around(indices.values, number_in(route, 0));
      return covered ? Outcome::kFound : Outcome::kNotCovered;
    }
    case RouteKind::kLookup:
      if (!look_up(call(field(route, 0)), indices)) return Outcome::kNotCovered;
      return follow(field(route, 1), indices);
    case RouteKind::kParts:
      return through_parts(route, indices);
  }
  throw std::logic_error("unknown kind of route");
}

// Only the parts that a batch reaches are checked, so its cost does not grow with their number.
Outcome Router::through_parts(const py::handle& route, IndexList& indices) const {
  const py::object ends = call(field(route, 0));
  const py::handle parts = field(route, 1);
  const int64_t count = PyTuple_GET_SIZE(parts.ptr());
  if (!PyList_CheckExact(ends.ptr()) || PyList_GET_SIZE(ends.ptr()) != count) {
    return Outcome::kOutdated;
  }
  int64_t size = 0;
  // A narrow integer may overflow as ConcatDataset subtracts from it.
  if ((indices.types & IndexList::kNarrow) != 0 ||
      !read_int(PyList_GET_ITEM(ends.ptr(), count - 1), size) ||
      !wrap_around(indices.values, size)) {
    return Outcome::kNotCovered;
  }
  std::vector<std::pair<int64_t, int64_t>> entries;  // a part, and a place in the batch
  entries.reserve(indices.values.size());
  for (int64_t& index : indices.values) {
    int64_t start = 0;
    const int64_t part = part_of(ends, index, start);
    if (part < 0 || part == count) return Outcome::kNotCovered;
    entries.emplace_back(part, std::ssize(entries));
    index -= start;
  }
  std::ranges::sort(entries);
  IndexList own;
  for (auto first = entries.begin(), last = first; first != entries.end(); first = last) {
    own.values.clear();
    own.types = indices.types;
    for (; last != entries.end() && last->first == first->first; ++last) {
      own.values.push_back(indices.values[last->second]);
    }
    const py::handle part = field(parts, first->first);
    if (has_changed(py::reinterpret_borrow<py::tuple>(field(part, 2)))) return Outcome::kOutdated;
    if (const Outcome outcome = follow(field(part, 0), own); outcome != Outcome::kFound) {
      return outcome;
    }
    const int64_t first_row = number_in(part, 1);
    for (auto entry = first; entry != last; ++entry) {
      indices.values[entry->second] = first_row + own.values[entry - first];
    }
  }
  return Outcome::kFound;
}

}  // namespace batchloom
