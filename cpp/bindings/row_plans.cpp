#include "batchloom/order/block_shuffled.h"
#include "batchloom/order/sequential.h"
#include "batchloom/order/shuffled.h"
#include "batchloom/order/weighted_draws.h"
#include "batchloom/order/weighted_shuffle.h"
#include "batchloom/plan/budget.h"
#include "batchloom/plan/fixed_batches.h"
#include "batchloom/plan/grouped.h"
#include "batchloom/plan/listed_batches.h"
#include "batchloom/plan/mixed_batches.h"
#include "bindings/python/gil.h"
#include "bindings/spread.h"

namespace batchloom {
namespace {

Vector<int64_t> read_permutation(const Permutation& permutation, int64_t first, int64_t count,
                                 int64_t stride) {
  constexpr int64_t kChunk = 1 << 16;
  Vector<int64_t> values(count);
  const std::span out(values.mutable_data(), static_cast<size_t>(count));
  if (count <= kChunk) {
    permutation.read(first, out, stride);
    return values;
  }
  without_gil([&] {  // no other thread can reach the new array
    for (int64_t done = 0; done < count; done += kChunk) {
      const auto chunk = out.subspan(done, std::min(kChunk, count - done));
      permutation.read(first + done * stride, chunk, stride);
      allow_interrupt(done + kChunk - 1);
    }
  });
  return values;
}

void bind_orders(py::module_& module) {
  const py::classh<Order> base_order(module, "Order");
  py::classh<Sequential, Order>(module, "Sequential").def(py::init<int64_t>());
  py::classh<Shuffled, Order>(module, "Shuffled").def(py::init<int64_t>());
  py::classh<BlockShuffled, Order>(module, "BlockShuffled").def(py::init<int64_t, int64_t>());
  py::classh<WeightedDraws, Order>(module, "WeightedDraws")
      .def(py::init([](const Vector<double>& weights, int64_t draws) {
        return build<WeightedDraws>(as_span(weights), draws);
      }));
  py::classh<WeightedShuffle, Order>(module, "WeightedShuffle")
      .def(py::init([](const Vector<double>& weights, int64_t draws) {
        return build<WeightedShuffle>(as_span(weights), draws);
      }));
}

}  // namespace

void bind_row_plans(py::module_& module) {
  py::classh<Permutation>(module, "Permutation")
      .def(py::init([](int64_t size, uint64_t seed, int64_t epoch) {
        return Shuffled(size).permutation(Key(seed), epoch);
      }))
      .def("at", &Permutation::operator[])
      .def("read", &read_permutation);

  bind_orders(module);

  const py::classh<Plan> base_plan(module, "Plan");
  py::classh<FixedBatches, Plan>(module, "FixedBatches")
      .def(py::init<std::shared_ptr<const Order>, int64_t, bool>());
  py::classh<MixedBatches, Plan>(module, "MixedBatches")
      .def(py::init([](const Vector<int64_t>& sizes, const Vector<double>& weights, int64_t draws,
                       int64_t batch_size, const std::string& spread) {
        return build<MixedBatches>(as_span(sizes), as_span(weights), draws, batch_size,
                                   spread_of(spread));
      }));
  py::classh<Grouped, Plan>(module, "Grouped")
      .def(py::init([](const Vector<int64_t>& labels, const Vector<int64_t>& class_sizes,
                       int64_t classes, int64_t per_class, int64_t least_rows, int64_t batches,
                       bool drop_last) {
        return build<Grouped>(
            as_span(labels), as_span(class_sizes),
            Grouped::Settings{classes, per_class, least_rows, batches, drop_last});
      }));
  py::classh<ListedBatches, Plan>(module, "ListedBatches")
      .def(py::init([](const Vector<int64_t>& rows, const Vector<int64_t>& offsets, int64_t largest,
                       bool drop_last) {
        return build<ListedBatches>(as_span(rows), as_span(offsets), largest, drop_last);
      }));
  py::classh<Budget, Plan>(module, "Budget")
      .def(py::init([](const Vector<int64_t>& nodes, const Vector<int64_t>& edges,
                       const Budget::Size& limits, bool shuffle) {
        return build<Budget>(as_span(nodes), as_span(edges), limits, shuffle);
      }));
}

}  // namespace batchloom
