#pragma once

#include <concepts>
#include <type_traits>

namespace qkiln {

/// A reference to a callable that takes a task's index. It owns nothing, so passing one never allocates.
class Task {
 public:
  template <std::invocable<int> Callable>
    requires(!std::same_as<Callable, Task>)
  Task(const Callable& callable)
      : callable_(&callable),
        // NOLINTNEXTLINE(bugprone-exception-escape): a task that throws ends the program, as it would on any pool.
        call_([](const void* erased, int index) noexcept { (*static_cast<const Callable*>(erased))(index); }) {}

  /// The callable must not throw.
  void operator()(int index) const noexcept { call_(callable_, index); }

 private:
  const void* callable_;
  void (*call_)(const void*, int) noexcept;
};

/// Lends qkiln the caller's threads. Without one, work runs on the calling thread.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  virtual ~Executor() = default;

  /// The most tasks that are worth making, at least 1: usually the number of threads.
  [[nodiscard]] virtual int concurrency() const = 0;

  /// Calls `task(i)` once for each `i` in [0, count), on any threads and in any order, and returns when all are done.
  /// Tasks never wait for each other, so running them one after another is correct.
  virtual void parallel_for(int count, Task task) = 0;
};

/// One of `count` shares of a job, for a caller that is already inside a parallel region.
struct Part {
  int index = 0;
  int count = 1;
};

}  // namespace qkiln
