#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "qkiln/executor.h"

namespace qkiln::engine {

/// Keeps data that different threads write apart. Two lines, because processors prefetch them in pairs.
inline constexpr int false_sharing_bytes = 128;

struct Job {
  Task task;
  int count;
};

/// Hands jobs from the pool's caller to one worker. State and job share a cache line, so a dispatch moves little else.
///
///     idle, asleep --post--> posted --take--> running, awaited --finish--> idle
///                              `--withdraw--> idle
///
/// Either side waits by spinning for up to a millisecond, and then in the kernel.
class alignas(false_sharing_bytes) Mailbox {
 public:
  // The caller's side.
  void post(const Job& job);
  /// Takes the job back unless the worker has started it.
  [[nodiscard]] bool withdraw();
  /// Returns once the worker holds no job.
  void await_finish();
  /// Tells a worker that holds no job to leave.
  void close();

  // The worker's side.
  /// Waits for a job. Nothing means that the mailbox is closed.
  [[nodiscard]] std::optional<Job> take();
  void finish();

 private:
  enum class State : std::uint32_t { idle, asleep, posted, running, awaited, closed };

  bool change(State from, State to);
  /// Sets the state, and wakes the other side if it was `sleeping`.
  void announce(State state, State sleeping);
  /// Returns once the state is neither `awake` nor `sleeping`, which is what it is changed to before blocking.
  void wait_while(State awake, State sleeping);

  std::atomic<State> state_ = State::idle;
  std::optional<Job> job_;
};

}  // namespace qkiln::engine
