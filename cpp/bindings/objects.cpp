// Columns of Python objects. Worker threads must not touch those, so they gather only row numbers,
// which the thread that takes the batch turns into a list.
#include <variant>

#include "batchloom/core/data_error.h"
#include "batchloom/gather/copy/offsets.h"
#include "batchloom/gather/copy/rows.h"
#include "batchloom/gather/generated.h"
#include "bindings/python/gil.h"

namespace batchloom {
namespace {

// Each entry's row. Unlike `RowNumbers`, it gives filler the row that other columns repeat.
int64_t source_row(const Selection& selection, int64_t entry) { return selection.rows[entry]; }
using SourceRows = GeneratedKey<int64_t, source_row>;

// Borrows its chunks, which the Python side keeps alive.
class ObjectTable {
 public:
  explicit ObjectTable(std::string column) : column_(std::move(column)) {}

  void add_objects(const py::tuple& objects) {
    chunks_.emplace_back(objects.ptr());
    append(std::ssize(objects));
  }

  // `bytes` is contiguous. `is_text` has a bool for each row: whether it is UTF-8 to be decoded.
  void add_encoded(const ArrayView& bytes, std::shared_ptr<const Offsets> offsets,
                   const ArrayView& is_text) {
    chunks_.emplace_back(
        Encoded{reinterpret_cast<const char*>(bytes.data), std::move(offsets), Rows(is_text)});
    append(is_text.shape.front());
  }

  py::object take(const py::handle& numbers) const {
    const auto rows = borrow<int64_t>(numbers);
    py::object list = steal_or_raise(PyList_New(std::ssize(rows)));
    for (int64_t i = 0; i < std::ssize(rows); ++i) PyList_SET_ITEM(list.ptr(), i, at(rows[i]));
    return list;
  }

 private:
  struct Encoded {
    const char* bytes;
    std::shared_ptr<const Offsets> offsets;
    Rows is_text;
  };

  void append(int64_t rows) {
    index_.append(rows);
    rows_ += rows;
  }

  // A new reference.
  PyObject* at(int64_t row) const {
    if (row < 0 || row >= rows_) throw std::out_of_range("a row is outside the column");
    const auto [chunk, own] = index_.find(row);
    if (const auto* tuple = std::get_if<PyObject*>(&chunks_[chunk])) {
      return Py_NewRef(PyTuple_GET_ITEM(*tuple, own));
    }
    const auto& [bytes, offsets, is_text] = std::get<Encoded>(chunks_[chunk]);
    const Range span = offsets->find(own).values;
    PyObject* value = *is_text.at(own) == std::byte{0}
                          ? PyBytes_FromStringAndSize(bytes + span.begin, span.size())
                          : PyUnicode_DecodeUTF8(bytes + span.begin, span.size(), "surrogatepass");
    if (value) return value;
    if (!PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) throw py::error_already_set();
    PyErr_Clear();
    throw DataError(DataError::Kind::value,
                    column_ + ": row " + std::to_string(row) + " is damaged: it is not UTF-8");
  }

  std::string column_;  // for errors
  std::vector<std::variant<PyObject*, Encoded>> chunks_;
  ChunkIndex index_;
  int64_t rows_ = 0;
};

}  // namespace

void bind_objects(py::module_& module) {
  py::classh<SourceRows, Kernel>(module, "SourceRows").def(py::init<>());
  py::classh<ObjectTable>(module, "ObjectTable")
      .def(py::init<std::string>())
      .def("add_objects", &ObjectTable::add_objects)
      .def("add_encoded", &ObjectTable::add_encoded)
      .def("take", &ObjectTable::take);
}

}  // namespace batchloom
