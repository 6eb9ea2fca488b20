#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "qkiln/thread_pool.h"

namespace qkiln::tools {

enum class ExitCode { success = 0, mismatch = 1, bad_input = 2 };

struct InfoOptions {
  bool json = false;
};

struct CheckOptions {
  std::vector<std::string> paths{};
  bool all_isas = false;
  int threads = 1;
  std::uint64_t seed = 1;
  std::uint64_t count = 500;
};

struct BenchOptions {
  std::optional<std::string> list{};
  std::string filter{};
  bool csv = false;
  int threads = 1;
};

ExitCode run_info(const InfoOptions& options);
ExitCode run_check(const CheckOptions& options);
ExitCode run_bench(const BenchOptions& options);

/// No pool for one thread.
inline std::unique_ptr<ThreadPool> make_pool(int threads) {
  return threads > 1 ? std::make_unique<ThreadPool>(threads) : nullptr;
}

}  // namespace qkiln::tools
