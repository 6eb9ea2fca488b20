#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "qkiln/qkiln.h"

namespace qkiln::testing {

/// Destroys a handle at the end of its scope.
template <class Handle>
class Owned {
 public:
  explicit Owned(void (*destroy)(Handle*)) : destroy_(destroy) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { destroy_(handle_); }

  Handle** out() { return &handle_; }
  operator Handle*() const { return handle_; }

 private:
  Handle* handle_ = nullptr;
  void (*destroy_)(Handle*);
};

template <class Struct>
Struct initialized(void (*init)(Struct*, std::size_t)) {
  Struct value;
  init(&value, sizeof(value));
  return value;
}

inline ::testing::AssertionResult fails(qkiln_status status, std::string_view words,
                                        qkiln_status expected = QKILN_INVALID_ARGUMENT) {
  const std::string_view message = qkiln_last_error();
  if (status == expected && message.find(words) != std::string_view::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "status " << status << ", last error: " << message;
}

inline ::testing::AssertionResult ok(qkiln_status status) { return fails(status, "", QKILN_OK); }

/// Runs the tasks backwards, and counts them.
inline qkiln_executor counting_executor(int concurrency, int& tasks) {
  const auto parallel_for = [](void* context, int count, qkiln_task task, void* task_context) {
    *static_cast<int*>(context) += count;
    while (count > 0) task(task_context, --count);
  };
  return {.concurrency = concurrency, .parallel_for = parallel_for, .context = &tasks};
}

}  // namespace qkiln::testing
