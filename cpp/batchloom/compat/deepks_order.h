// The order of the DeePKS readers: a stateful plan that draws from NumPy's global generator.
#pragma once

#include <map>
#include <memory>
#include <numeric>
#include <vector>

#include "batchloom/compat/numpy_random.h"

namespace batchloom {

// Hands out a system's frames a batch at a time, and reshuffles when less than a batch is left.
struct FrameQueue {
  int64_t frames = 0;
  std::vector<int64_t> order;  // of all frames, unless the caller has listed some
  int64_t used = 0;
  int64_t batch_size = 1;   // at most the number of frames
  bool cumulative = false;  // whether each shuffle starts from the last, rather than afresh

  // Appends the next batch, with `first_row` added to each frame number.
  void draw(const NumpyRandom& random, int64_t first_row, std::vector<int64_t>& rows) {
    if (used + batch_size > std::ssize(order)) reshuffle(random);
    for (const int64_t frame : std::span(order).subspan(used, batch_size)) {
      rows.push_back(first_row + frame);
    }
    used += batch_size;
  }

  // A queue whose next `draws` are the same. The whole order is copied only if it runs out.
  FrameQueue copy_for(int64_t draws) const {
    const int64_t wanted = draws * batch_size;
    if (used + wanted > std::ssize(order)) return *this;
    const auto next = order.begin() + used;
    return {frames, {next, next + wanted}, 0, batch_size, cumulative};
  }

  void reshuffle(const NumpyRandom& random) {
    if (!cumulative) {
      order.resize(frames);
      std::iota(order.begin(), order.end(), 0);
    }
    random.shuffle(order);
    used = 0;
  }
};

// Systems whose frames may share a batch, laid end to end.
struct SystemGroup {
  std::vector<std::shared_ptr<FrameQueue>> queues;
  std::vector<int64_t> first_rows;
  std::vector<double> cumulative_chances;
  std::vector<int64_t> chosen = {};  // kept between draws only for its memory

  // Chooses `count` systems, and then takes a batch from each. With 0, it takes the only one.
  void draw(const NumpyRandom& random, int64_t count, std::vector<int64_t>& rows) {
    choose(random, count);
    for (const int64_t system : chosen) queues[system]->draw(random, first_rows[system], rows);
  }

  // What `draw` would give, with the queues left as they are.
  void foresee(const NumpyRandom& random, int64_t count, std::vector<int64_t>& rows) {
    std::map<const FrameQueue*, FrameQueue> copies;
    choose(random, count);
    for (const int64_t system : chosen) {
      const FrameQueue* queue = queues[system].get();
      if (!copies.contains(queue)) copies[queue] = queue->copy_for(std::ssize(chosen));
      copies[queue].draw(random, first_rows[system], rows);
    }
  }

  void choose(const NumpyRandom& random, int64_t count) {
    chosen.assign(std::max<int64_t>(count, 1), 0);
    for (int64_t i = 0; i < count; ++i) chosen[i] = random.choice(cumulative_chances);
  }
};

}  // namespace batchloom
