// The batches of a dataset that was recognised, each from the dataset as it is at that moment.
#include "bindings/runtime/batch_maker.h"
#include "bindings/runtime/change_checks.h"
#include "bindings/torch/route.h"

namespace batchloom {
namespace {

// A view of `Gatherer` in _recognise/gatherer.py. That stays a tuple, for the garbage collector to
// see.
class Gatherer {
 public:
  explicit Gatherer(py::tuple fields) : fields_(std::move(fields)) {}

  const py::tuple& fields() const { return fields_; }
  Router router() const { return Router(field(kLookUp)); }

  // Sets `result` if the outcome is kFound.
  Outcome make(const IndexList& indices, py::object& result) {
    if (has_changed(py::reinterpret_borrow<py::tuple>(field(kChecks)))) return Outcome::kOutdated;
    const auto groups = py::reinterpret_borrow<py::tuple>(field(kGroups));
    // Every route first, since any of them may find that memory has moved.
    batches_.resize(groups.size());
    for (size_t i = 0; i < groups.size(); ++i) {
      rows_ = indices;
      const py::handle route = PyTuple_GET_ITEM(PyTuple_GET_ITEM(groups.ptr(), i), 0);
      if (const Outcome outcome = router().follow(route, rows_); outcome != Outcome::kFound) {
        return outcome;
      }
      batches_[i].selection.rows.swap(rows_.values);
    }
    for (size_t i = 0; i < groups.size(); ++i) {
      py::object arrays =
          gather(PyTuple_GET_ITEM(PyTuple_GET_ITEM(groups.ptr(), i), 1), batches_[i]);
      result =
          i == 0 ? arrays : steal_or_raise(PySequence_InPlaceConcat(result.ptr(), arrays.ptr()));
    }
    if (!field(kFinish).is_none()) result = call(field(kFinish), result);
    return Outcome::kFound;
  }

 private:
  enum Field { kChecks, kGroups, kFinish, kThreads, kLookUp };

  py::handle field(Field place) const { return PyTuple_GET_ITEM(fields_.ptr(), place); }

  // A group without a maker stands for the row numbers themselves.
  py::object gather(const py::handle& maker, Batch& batch) const {
    if (!maker.is_none()) {
      return maker.cast<const BatchMaker&>().make(batch, PyLong_AsLong(field(kThreads).ptr()));
    }
    py::list arrays;
    arrays.append(Vector<int64_t>(batch.selection.size(), batch.selection.rows.data()));
    return arrays;
  }

  py::tuple fields_;
  IndexList rows_;
  std::vector<Batch> batches_;  // one for each group
};

// The batches of indices that a sampler has drawn in bulk. It ends early if one of them needs
// Python.
class GatherSource final : public BatchSource {
 public:
  // `listed` is None, or gives the sequence in which the sampler would look each draw up. It runs
  // until one of the checks `until` fails. `fall_back(draws)` makes a batch that C++ cannot.
  GatherSource(py::tuple gatherer, Vector<int64_t> draws, int64_t batch_size, py::object listed,
               py::tuple until, py::object fall_back)
      : gatherer_(std::move(gatherer)),
        draws_(std::move(draws)),
        left_(as_span(draws_)),
        batch_size_(batch_size),
        listed_(std::move(listed)),
        until_(std::move(until)),
        fall_back_(std::move(fall_back)) {}

  py::object next() override {
    if (ended()) return {};
    const auto draws = left_.first(std::min<size_t>(batch_size_, left_.size()));
    left_ = left_.subspan(draws.size());
    indices_.values.assign(draws.begin(), draws.end());
    indices_.types = IndexList::kInt;
    py::object batch;
    if ((listed_.is_none() || gatherer_.router().look_up(call(listed_), indices_)) &&
        gatherer_.make(indices_, batch) == Outcome::kFound) {
      return batch;
    }
    left_ = {};
    return call(fall_back_, Vector<int64_t>(std::ssize(draws), draws.data()));
  }

  bool ended() const override { return left_.empty(); }
  bool usable() const override { return !has_changed(until_); }
  bool reopens() const override { return true; }

  int traverse(visitproc visit, void* arg) const override {
    Py_VISIT(gatherer_.fields().ptr());
    Py_VISIT(listed_.ptr());
    Py_VISIT(until_.ptr());
    Py_VISIT(fall_back_.ptr());
    return 0;
  }

 private:
  Gatherer gatherer_;
  Vector<int64_t> draws_;
  std::span<const int64_t> left_;
  int64_t batch_size_;
  py::object listed_;
  py::tuple until_;
  py::object fall_back_;
  IndexList indices_;
};

}  // namespace

void bind_gather(py::module_& module) {
  module.def("gather", [](const py::tuple& fields, const py::handle& sequence) {
    Gatherer gatherer(fields);
    IndexList indices;
    py::object batch = py::none();
    const bool numbers = gatherer.router().read(sequence, indices);
    const Outcome outcome = numbers ? gatherer.make(indices, batch) : Outcome::kNotCovered;
    return py::make_tuple(outcome == Outcome::kFound, outcome == Outcome::kOutdated, batch);
  });

  py::classh<GatherSource, BatchSource>(module, "GatherSource")
      .def(py::init<py::tuple, Vector<int64_t>, int64_t, py::object, py::tuple, py::object>());
}

}  // namespace batchloom
