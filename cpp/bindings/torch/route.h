// From a sampler's indices to a table's rows, through the Subsets and ConcatDatasets as they are
// now. The routes are the named tuples of torch/_recognise/routes.py.
#pragma once

#include <vector>

#include "bindings/bindings.h"

namespace batchloom {

enum class Outcome {
  kFound,
  kNotCovered,  // the dataset has to make this batch itself, or raise its error
  kOutdated,    // the dataset is no longer the one that was recognised
};

// Numbers, and the set of the Python types that they had, as routes.py gives it in bits.
struct IndexList {
  static constexpr int64_t kInt = 1;
  static constexpr int64_t kNarrow = 8;

  std::vector<int64_t> values;
  int64_t types = kInt;
};

class Router {
 public:
  // `look_up(sequence, positions)` reads the sequences and indices that C++ does not know.
  explicit Router(const py::handle& look_up) : look_up_(look_up) {}

  // All of a batch's indices. False unless each is a row number.
  bool read(const py::handle& sequence, IndexList& indices) const;

  // Replaces each position by the index that `sequence` has there. False as above.
  bool look_up(const py::handle& sequence, IndexList& positions) const;

  // Replaces each index by its row.
  Outcome follow(const py::handle& route, IndexList& indices) const;

 private:
  Outcome through_parts(const py::handle& route, IndexList& indices) const;

  py::handle look_up_;
};

}  // namespace batchloom
