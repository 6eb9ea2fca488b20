#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "qkiln/executor.h"

namespace qkiln::testing {

/// The counts are plain integers, so that ThreadSanitizer checks the executor's synchronization too.
inline bool runs_each_task_once(Executor& executor, int count) {
  std::vector<int> runs(count);
  executor.parallel_for(count, [&](int index) { ++runs.at(index); });
  return std::ranges::count(runs, 1) == count;
}

/// The thread of each task, when none returns until all have started. Empty if they do not all run at once.
inline std::vector<std::thread::id> threads_of_simultaneous_tasks(Executor& executor) {
  const int count = executor.concurrency();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  std::vector<std::thread::id> threads(count);
  std::atomic<int> started = 0;
  std::atomic<bool> all_met = true;
  executor.parallel_for(count, [&](int index) {
    threads.at(index) = std::this_thread::get_id();
    ++started;
    while (started < count && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
    if (started < count) all_met = false;
  });
  return all_met ? threads : std::vector<std::thread::id>();
}

}  // namespace qkiln::testing
