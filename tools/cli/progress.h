#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

namespace qkiln::tools {

/// A line on standard error that rewrites itself. It appears only on a terminal, and only once the work takes a while.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { clear(); }

  /// Says that item `index` of `count` is starting.
  void show(std::uint64_t index, std::uint64_t count, std::string_view label);
  /// Call before printing anything else.
  void clear();

 private:
  bool on_terminal_;
  bool visible_ = false;
  std::chrono::steady_clock::time_point next_update_;
};

}  // namespace qkiln::tools
