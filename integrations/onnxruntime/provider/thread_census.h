#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <thread>

namespace qkiln::ort {

/// Learns how many threads a session has, which ONNX Runtime does not tell a plug-in. Cutting work for more threads
/// than there are costs time, so only a few runs cut it for every processor, and count the threads that turn up.
/// The count affects speed alone.
class ThreadCensus {
 public:
  /// Counts the threads that take part in one parallel loop.
  class Roll {
   public:
    void sign() {
      thread_local std::uint64_t last_signed = 0;
      if (last_signed != id_) ++threads_;
      last_signed = id_;
    }
    [[nodiscard]] int threads() const { return threads_; }

   private:
    static inline std::atomic<std::uint64_t> last_id = 0;
    const std::uint64_t id_ = ++last_id;
    std::atomic<int> threads_ = 0;
  };

  /// Whether the run that begins should count. Early runs do often, since a sleeping worker may miss one.
  [[nodiscard]] bool begin_run() {
    const std::uint64_t run = ++runs_;
    return threads_ < processors_ && (std::has_single_bit(run) || run % 128 == 0);
  }

  [[nodiscard]] int concurrency(bool counting) const { return counting ? processors_ : threads_.load(); }

  void record(const Roll& roll) {
    int known = threads_;
    while (known < roll.threads() && !threads_.compare_exchange_weak(known, roll.threads())) {
    }
  }

 private:
  const int processors_ = std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
  std::atomic<std::uint64_t> runs_ = 0;
  std::atomic<int> threads_ = 1;
};

}  // namespace qkiln::ort
