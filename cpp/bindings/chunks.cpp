// Plans that can go on from a run with other settings, and the parts that they share.
#include "batchloom/plan/chunks.h"

#include "batchloom/order/blended_rows.h"
#include "batchloom/order/suffix.h"
#include "bindings/python/gil.h"
#include "bindings/spread.h"

namespace batchloom {
namespace {

using namespace py::literals;

// In a forked child a plan may outlive its Python object, which keeps the offsets alive. So it is
// this, and not the plan, whose end stops the thread that reads them.
struct BorrowingCorpora {
  BorrowingCorpora(std::shared_ptr<Corpora> given, py::object owners)
      : corpora(std::move(given)), borrowed(std::move(owners)) {}
  ~BorrowingCorpora() { corpora->stop_indexing_ahead(); }
  BorrowingCorpora(const BorrowingCorpora&) = delete;
  BorrowingCorpora& operator=(const BorrowingCorpora&) = delete;

  std::shared_ptr<Corpora> corpora;
  py::object borrowed;
};

void bind_blend(py::module_& module) {
  using Origin = std::tuple<int64_t, int64_t, int64_t, std::vector<int64_t>>;
  py::classh<Blend>(module, "Blend")
      .def(
          py::init([](const Vector<double>& weights, int64_t per_epoch, int64_t round, int64_t hand,
                      const std::string& spread, bool shuffle, const std::optional<Origin>& given) {
            std::optional<Blend::Origin> origin;
            if (given) {
              const auto& [epoch, position, drawn, turns] = *given;
              origin = Blend::Origin{epoch, position, drawn, turns};
            }
            return Blend(as_span(weights), {per_epoch, round, hand, spread_of(spread), shuffle},
                         origin);
          }))
      .def("before", [](const Blend& self, uint64_t seed, int64_t epoch, int64_t position) {
        const Blend::Draws draws(self, Key(seed), epoch);
        std::vector<int64_t> turns(self.parts());
        for (int64_t part = 0; part < self.parts(); ++part) {
          turns[part] = draws.turns_before(position, part);
        }
        return std::pair(draws.drawn_before(position), turns);
      });

  py::classh<BlendedRows, Order>(module, "BlendedRows")
      .def(py::init([](const std::shared_ptr<const Blend>& blend, const Vector<int64_t>& sizes,
                       bool shuffle, std::optional<int64_t> first_epoch) {
        return BlendedRows(blend, as_span(sizes), shuffle, first_epoch);
      }));
  py::classh<Suffix, Order>(module, "Suffix")
      .def(py::init<std::shared_ptr<const Order>, int64_t>());
}

}  // namespace

void bind_chunks(py::module_& module) {
  bind_blend(module);

  py::classh<BorrowingCorpora>(module, "Corpora")
      .def(py::init([](const std::string& column, const std::vector<OffsetArray>& chunks,
                       const Vector<int64_t>& part_sizes, int64_t block, py::object borrowed) {
        return std::make_unique<BorrowingCorpora>(
            build<Corpora>(column, chunks, as_span(part_sizes), block), std::move(borrowed));
      }))
      .def("parts", [](const BorrowingCorpora& self) {
        std::vector<std::pair<int64_t, uint64_t>> parts;
        parts.reserve(self.corpora->size());
        for (int64_t part = 0; part < self.corpora->size(); ++part) {
          parts.emplace_back((*self.corpora)[part].frames(), (*self.corpora)[part].digest());
        }
        return parts;
      });

  py::classh<Chunks, Plan>(module, "Chunks")
      .def(py::init([](const BorrowingCorpora& corpora, const std::shared_ptr<const Blend>& blend,
                       int64_t batch_size, int64_t length, int64_t before, int64_t after,
                       bool shuffle, int64_t skipped, int64_t first_pass) {
             return std::make_shared<Chunks>(
                 corpora.corpora, blend,
                 Chunks::Settings{batch_size, length, before, after, shuffle, skipped, first_pass});
           }),
           "corpora"_a, "blend"_a, "batch_size"_a, "length"_a, "before"_a, "after"_a, "shuffle"_a,
           "skipped"_a, "first_pass"_a, py::keep_alive<1, 2>());
}

}  // namespace batchloom
