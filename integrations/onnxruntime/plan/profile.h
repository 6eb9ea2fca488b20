#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "graph/operations.h"

namespace qkiln::ort {

/// The time that each of a session's nodes has spent in each kernel, and why the others were left. Any thread may add
/// to it. It becomes a CSV file when it ends.
class Profile {
 public:
  /// Fails if the file cannot be written.
  explicit Profile(const std::filesystem::path& path);
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;
  ~Profile();

  void add_time(const Origin& node, std::string kernel, std::chrono::nanoseconds time);
  void add_left(const Origin& node, std::string reason, bool is_integer_product);
  /// For a node that was left at first, and then taken or replaced.
  void forget_left(const Origin& node);

 private:
  struct Time {
    std::int64_t calls = 0;
    std::chrono::nanoseconds total{};
  };
  struct Left {
    std::string reason;
    bool is_integer_product;
  };

  std::ofstream file_;
  std::mutex mutex_;
  std::map<std::pair<Origin, std::string>, Time> times_;
  std::map<Origin, Left> left_;
};

}  // namespace qkiln::ort
