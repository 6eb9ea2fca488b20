#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstring>
#include <type_traits>

namespace qkiln {

namespace detail {

template <class Callable>
concept FitsInPointer = std::is_trivially_copyable_v<Callable> && sizeof(Callable) <= sizeof(void*);

}  // namespace detail

/// A reference to a callable that takes a task's index. Making one never allocates.
class Task {
 public:
  /// The callable must outlive the task.
  template <std::invocable<int> Callable>
    requires(!std::same_as<Callable, Task>)
  Task(const Callable& callable)
      : callable_(&callable),
        // NOLINTNEXTLINE(bugprone-exception-escape): a task that throws ends the program, as it would on any pool.
        call_([](const void* erased, int index) noexcept { (*static_cast<const Callable*>(erased))(index); }) {}

  /// A temporary is copied if it fits, as a lambda with one reference does.
  template <std::invocable<int> Callable>
    requires detail::FitsInPointer<Callable>
  Task(const Callable&& callable)
      // NOLINTNEXTLINE(bugprone-exception-escape): as above.
      : callable_(nullptr), call_([](const void* held, int index) noexcept {
          std::array<char, sizeof(Callable)> bytes{};
          std::memcpy(bytes.data(), static_cast<const void*>(&held), bytes.size());
          const auto copy = std::bit_cast<Callable>(bytes);
          copy(index);
        }) {
    if constexpr (!std::is_empty_v<Callable>) std::memcpy(static_cast<void*>(&callable_), &callable, sizeof callable);
  }

  template <std::invocable<int> Callable>
    requires(!std::same_as<Callable, Task> && !detail::FitsInPointer<Callable>)
  [[deprecated("this Task would outlive its temporary callable: give the callable a name first")]]
  Task(const Callable&& callable)
      : Task(callable) {}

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

  /// For a temporary, which lives until the call returns. `using Executor::parallel_for;` shows it in a derived class.
  template <std::invocable<int> Callable>
    requires(!std::same_as<Callable, Task>)
  void parallel_for(int count, const Callable&& callable) {
    parallel_for(count, Task(callable));
  }
};

/// One of `count` shares of a job, for a caller that is already inside a parallel region.
struct Part {
  int index = 0;
  int count = 1;
};

}  // namespace qkiln
