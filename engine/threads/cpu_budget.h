#pragma once

#include <optional>
#include <string>

namespace qkiln::engine {

/// The whole processors, at least 1, that this process's cgroups (v1 or v2) and their ancestors pay for.
/// Nothing if there is no quota or it cannot be read. `root` is put before every path, so tests can supply the files.
[[nodiscard]] std::optional<int> cgroup_cpu_quota(const std::string& root = "");

/// How many threads can run at once, given the calling thread's affinity mask and the quota. At least 1.
[[nodiscard]] int cpu_budget(const std::string& root = "");

}  // namespace qkiln::engine
