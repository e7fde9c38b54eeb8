#pragma once

#include "batchloom/run/assembler.h"
#include "batchloom/run/epoch.h"

namespace batchloom {

// What the caller allows.
struct ThreadPolicy {
  int64_t threads = 1;     // the calling thread included
  bool use_all = false;    // or else only as many as pay
  bool look_ahead = true;  // or else the data is read only while the caller waits for a batch
};

// How a stream of batches runs.
struct ThreadSetup {
  int64_t workers = 0;
  int64_t depth = 1;  // batches in the making at once
  bool look_ahead = false;
  bool quick = false;  // a batch takes only microseconds, so the caller need not yield for it
};

// Decides from the size of a few of `steps`.
ThreadSetup choose_thread_setup(const Epoch& epoch, const Assembler& assembler, Range steps,
                                ThreadPolicy policy);

// Into how many tasks threads should split a measured batch.
int64_t task_count(const Batch& batch);

}  // namespace batchloom
