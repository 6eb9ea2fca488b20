#include "engine/threads/cpu_budget.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <fstream>
#include <limits>
#include <locale>
#include <sstream>

namespace qkiln::engine {
namespace {

constexpr int unlimited = std::numeric_limits<int>::max();

enum class CgroupVersion { v1, v2 };

/// The kernel's files ignore the program's locale, in which a space may group the digits of one number.
template <class Stream>
Stream open_plain(const std::string& source) {
  Stream stream(source);
  stream.imbue(std::locale::classic());
  return stream;
}

bool lists_cpu(const std::string& controllers) { return ("," + controllers + ",").find(",cpu,") != std::string::npos; }

/// The process's group in the hierarchy that controls processor time. A line reads "ID:CONTROLLERS:GROUP".
std::optional<std::string> own_group(const std::string& root, CgroupVersion version) {
  std::ifstream file(root + "/proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string group;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group)) {
    if (version == CgroupVersion::v1 ? lists_cpu(controllers) : controllers.empty()) return group;
  }
  return std::nullopt;
}

/// mountinfo writes white space and backslashes in a path as three octal digits, such as \040.
std::string unescaped(std::string path) {
  for (auto at = path.find('\\'); at != std::string::npos && at + 3 < path.size(); at = path.find('\\', at + 1)) {
    const int code = ((path[at + 1] - '0') * 64) + ((path[at + 2] - '0') * 8) + (path[at + 3] - '0');
    path.replace(at, 4, 1, static_cast<char>(code));
  }
  return path;
}

struct Mount {
  std::string top_group;  ///< The group that the folder shows; empty for the hierarchy's root.
  std::string folder;
  CgroupVersion version;
};

/// A line of mountinfo reads "ID PARENT DEVICE TOP FOLDER OPTION... - TYPE SOURCE CONTROLLERS".
std::optional<Mount> parse_cpu_mount(const std::string& line) {
  auto fields = open_plain<std::istringstream>(line);
  std::string skipped;
  std::string top;
  std::string folder;
  fields >> skipped >> skipped >> skipped >> top >> folder;
  while (fields && skipped != "-") fields >> skipped;
  std::string type;
  std::string controllers;
  fields >> type >> skipped >> controllers;
  if (type != "cgroup2" && (type != "cgroup" || !lists_cpu(controllers))) return std::nullopt;
  return Mount{.top_group = top == "/" ? "" : unescaped(top),
               .folder = unescaped(folder),
               .version = type == "cgroup" ? CgroupVersion::v1 : CgroupVersion::v2};
}

int quota_in(const std::string& folder, CgroupVersion version) {
  // "max" (v2) and -1 (v1) stand for no quota. Like a missing file, they leave no positive number.
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (version == CgroupVersion::v2) {
    open_plain<std::ifstream>(folder + "/cpu.max") >> quota >> period;
  } else {
    open_plain<std::ifstream>(folder + "/cpu.cfs_quota_us") >> quota;
    open_plain<std::ifstream>(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return unlimited;
  // Round down: a thread too many would get the whole process paused in every period.
  return static_cast<int>(std::clamp<std::int64_t>(quota / period, 1, unlimited));
}

/// The least quota from the process's group up to the top of the mount.
int quota_under(const std::string& root, const Mount& mount) {
  const auto group = own_group(root, mount.version);
  if (!group || !(*group + "/").starts_with(mount.top_group + "/")) return unlimited;
  const std::string top = root + mount.folder;
  int least = quota_in(top, mount.version);
  for (auto below = group->substr(mount.top_group.size()); !below.empty(); below.erase(below.rfind('/'))) {
    least = std::min(least, quota_in(top + below, mount.version));
  }
  return least;
}

int processors_in_affinity_mask() {
  std::array<cpu_set_t, 8> mask{};  // One set holds 1,024 processors, and Linux allows 8,192.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return 1;
  return CPU_COUNT_S(sizeof(mask), mask.data());
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::string& root) {
  int least = unlimited;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    if (const auto mount = parse_cpu_mount(line)) least = std::min(least, quota_under(root, *mount));
  }
  return least == unlimited ? std::nullopt : std::optional(least);
}

int cpu_budget(const std::string& root) {
  return std::min(processors_in_affinity_mask(), cgroup_cpu_quota(root).value_or(unlimited));
}

}  // namespace qkiln::engine
