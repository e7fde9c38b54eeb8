// A step's selection for rows that Python makes, in this process or in another: which they are,
// their seeds, and where their frames go.
#include <array>
#include <numeric>

#include "batchloom/gather/ragged.h"
#include "batchloom/run/epoch.h"
#include "bindings/python/gil.h"
#include "bindings/views.h"

namespace batchloom {
namespace {

constexpr int64_t kSeedWords = 7;  // four for a PCG64, and one for each global generator

void write_seed(Key key, uint64_t* words) {
  for (int64_t i = 0; i < kSeedWords; ++i) words[i] = key.word(i);
}

template <class Values>
py::bytes as_bytes(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes()};
}

template <class T>
void read_bytes(const py::handle& bytes, std::vector<T>& values) {
  const auto text = bytes.cast<std::string_view>();
  values.resize(text.size() / sizeof(T));
  std::ranges::copy(text, reinterpret_cast<char*>(values.data()));
}

// It owns what a plain `Selection` borrows from its plan, and so can be pickled.
class OwnedSelection {
 public:
  OwnedSelection(const Epoch& epoch, int64_t step) {
    if (step < 0 || step >= epoch.steps()) throw py::index_error("no such step");
    without_gil([&] { epoch.select(step, selection_); });
    pad_specs_.assign(selection_.pad_specs.begin(), selection_.pad_specs.end());
    fixed_widths_.assign(selection_.fixed_widths.begin(), selection_.fixed_widths.end());
  }

  explicit OwnedSelection(const py::tuple& state) {
    int64_t place = 0;
    for_each_vector(*this, [&](auto& values) { read_bytes(state[place++], values); });
    std::tie(selection_.line_length, selection_.overhangs, selection_.unpadded_size) =
        state[place].cast<std::tuple<int64_t, bool, int64_t>>();
  }

  // All that a `Padder` needs. The seeds are drawn before a selection travels.
  py::tuple state() const {
    py::list state;
    for_each_vector(*this, [&](const auto& values) { state.append(as_bytes(values)); });
    state.append(
        std::tuple(selection_.line_length, selection_.overhangs, selection_.unpadded_size));
    return {state};
  }

  Vector<int64_t> rows() const {
    return Vector<int64_t>(selection_.size(), selection_.rows.data());
  }
  bool in_lanes() const { return !selection_.resets.empty(); }

  // Each entry's seed comes from its source row, and its turn among the table's copies of that row.
  // If the plan may draw it again, it comes `by_place` in the epoch too, which ranks do not change.
  Vector<uint64_t> row_seeds(uint64_t seed, int64_t epoch, const Vector<int64_t>& source_rows,
                             const std::optional<Vector<int64_t>>& turns, bool by_place) const {
    const Key root = Key(seed).child(kRowSeedLabel).child(epoch);
    Vector<uint64_t> seeds({selection_.size(), kSeedWords});
    for (int64_t entry = 0, last_real = 0; entry < selection_.size(); ++entry) {
      last_real = selection_.is_filler(entry) ? last_real : entry;  // so that filler costs no call
      Key key = root.child(source_rows.at(entry)).child(turns ? turns->at(entry) : 0);
      if (by_place) key = key.child(selection_.key_of(last_real, 0).word(UINT64_MAX));
      write_seed(key, seeds.mutable_data(entry));
    }
    return seeds;
  }

  // For code that sees the whole batch. Each `purpose` has a seed of its own.
  Vector<uint64_t> batch_seed(uint64_t purpose) const {
    Vector<uint64_t> seed(kSeedWords);
    write_seed(selection_.key.child(~selection_.first_entry).child(purpose), seed.mutable_data());
    return seed;
  }

  // The plain selection, for as long as this one lives.
  Selection plain() const {
    Selection selection = selection_;
    selection.pad_specs = pad_specs_;
    selection.fixed_widths = fixed_widths_;
    return selection;
  }

 private:
  template <class Self, class Visit>
  static void for_each_vector(Self& self, const Visit& visit) {
    visit(self.selection_.rows);
    visit(self.selection_.windows);
    visit(self.selection_.resets);
    visit(self.selection_.filler);
    visit(self.selection_.places);
    visit(self.pad_specs_);
    visit(self.fixed_widths_);
  }

  Selection selection_;  // whose spans may dangle, and are never read
  std::vector<PadSpec> pad_specs_;
  std::vector<int64_t> fixed_widths_;
};

// Lays out one key's sequences through the `Ragged` kernel, one at a time, so that each can be
// copied while it is still in the cache.
class Padder {
 public:
  // The sequences are the `column`th ragged column. Without one, the plan knows nothing of their
  // lengths, and they stay whole.
  Padder(const OwnedSelection& owned, std::optional<int64_t> column,
         const std::vector<int64_t>& row_lengths)
      : selection_(column ? owned.plain() : Selection{}),
        column_(column.value_or(0)),
        lengths_(std::ssize(row_lengths)) {
    selection_.rows.resize(row_lengths.size());
    std::iota(selection_.rows.begin(), selection_.rows.end(), 0);
    const auto length_of = [&](int64_t entry) { return row_lengths[entry]; };
    arrays_[0].shape = {selection_.lines(), selection_.width(column_, 1, length_of)};
    arrays_[1].memory = reinterpret_cast<std::byte*>(lengths_.mutable_data());
    std::ranges::fill(selection_.rows, 0);  // each kernel will know one row
  }

  const std::vector<int64_t>& shape() const { return arrays_[0].shape; }
  const Vector<int64_t>& lengths() const { return lengths_; }

  // Writes an entry's frames and padding. `out` has `shape`, and then the shape of a frame.
  void put(int64_t entry, const py::array& sequence, const std::string& pad_item, py::array out) {
    const std::array<int64_t, 2> ends{0, sequence.shape(0)};
    const OffsetArray offsets{reinterpret_cast<const std::byte*>(ends.data()),
                              OffsetArray::Form::int64, 1, ends[1], false};
    RaggedOptions options;
    const auto item = std::as_bytes(std::span(pad_item));
    options.pad_item.assign(item.begin(), item.end());
    const Ragged kernel(std::array{view_of(sequence)},
                        std::make_shared<Offsets>("Map", std::vector{offsets}), std::move(options),
                        column_);
    arrays_[0].memory = static_cast<std::byte*>(out.mutable_data());
    const auto fill = [&] { kernel.fill(selection_, {entry, entry + 1}, arrays_); };
    // The call's arguments keep both arrays alive.
    sequence.nbytes() < kQuickBytes ? fill() : without_gil(fill);
  }

 private:
  Selection selection_;
  int64_t column_;
  Vector<int64_t> lengths_;  // in the batch, of the entries that have been put
  std::array<Array, 2> arrays_;
};

}  // namespace

void bind_selection(py::module_& module) {
  py::classh<OwnedSelection>(module, "Selection")
      .def(py::init<const Epoch&, int64_t>())
      .def(py::pickle([](const OwnedSelection& self) { return self.state(); },
                      [](const py::tuple& state) { return OwnedSelection(state); }))
      .def_property_readonly("rows", &OwnedSelection::rows)
      .def_property_readonly("in_lanes", &OwnedSelection::in_lanes)
      .def("row_seeds", &OwnedSelection::row_seeds)
      .def("batch_seed", &OwnedSelection::batch_seed);
  py::classh<Padder>(module, "Padder")
      .def(py::init<const OwnedSelection&, std::optional<int64_t>, const std::vector<int64_t>&>(),
           py::keep_alive<1, 2>())
      .def_property_readonly("shape", &Padder::shape)
      .def_property_readonly("lengths", &Padder::lengths)
      .def("put", &Padder::put);
}

}  // namespace batchloom
