#include "cli/progress.h"

#include <unistd.h>

#include <iostream>

namespace qkiln::tools {
namespace {

constexpr std::chrono::milliseconds first_delay{250};
constexpr std::chrono::milliseconds update_interval{40};
constexpr std::string_view erase_line = "\r\x1B[K";
constexpr std::size_t longest_label = 55;  // A line that wraps cannot be erased.

}  // namespace

Progress::Progress()
    : on_terminal_(isatty(STDERR_FILENO) == 1), next_update_(std::chrono::steady_clock::now() + first_delay) {}

void Progress::show(std::uint64_t index, std::uint64_t count, std::string_view label) {
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal_ || now < next_update_) return;
  std::cerr << erase_line << '[' << index + 1 << '/' << count << "] " << label.substr(0, longest_label);
  visible_ = true;
  next_update_ = now + update_interval;
}

void Progress::clear() {
  if (visible_) std::cerr << erase_line;
  visible_ = false;
}

}  // namespace qkiln::tools
