#include "engine/threads/cpu_budget.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <locale>

namespace qkiln::engine {
namespace {

/// A folder that stands for the root of the file system.
class CgroupQuota : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << text << '\n';
  }

  void join_v2(const std::string& group) const {
    write("/proc/self/cgroup", "0::" + group);
    write("/proc/self/mountinfo",
          "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw");
  }

  const std::string root = ::testing::TempDir() + "qkiln-cgroups-" + std::to_string(getpid());
};

TEST_F(CgroupQuota, IsAbsentWithoutCgroups) { EXPECT_EQ(cgroup_cpu_quota(root), std::nullopt); }

TEST_F(CgroupQuota, RoundsDownButNotToZero) {
  join_v2("/");
  write("/cg/cpu.max", "250000 100000");
  EXPECT_EQ(cgroup_cpu_quota(root), 2);
  write("/cg/cpu.max", "5000 100000");
  EXPECT_EQ(cgroup_cpu_quota(root), 1);
  EXPECT_EQ(cpu_budget(root), 1);
}

TEST_F(CgroupQuota, IsReadUnderALocaleThatGroupsDigitsWithSpaces) {
  struct French : std::numpunct<char> {
    char do_thousands_sep() const override { return ' '; }
    std::string do_grouping() const override { return "\3"; }
  };
  join_v2("/");
  write("/cg/cpu.max", "250000 100000");
  const std::locale before = std::locale::global(std::locale(std::locale::classic(), new French));
  EXPECT_EQ(cgroup_cpu_quota(root), 2);
  std::locale::global(before);
}

TEST_F(CgroupQuota, IsAbsentIfUnlimitedOrUnreadable) {
  join_v2("/");
  for (const char* text : {"max 100000", "", "100000 0", "100000", "-5 100000", "junk"}) {
    write("/cg/cpu.max", text);
    EXPECT_EQ(cgroup_cpu_quota(root), std::nullopt) << text;
  }
}

TEST_F(CgroupQuota, IsTheLeastAmongTheAncestors) {
  join_v2("/pods/pod:1/app");
  write("/cg/pods/cpu.max", "800000 100000");
  write("/cg/pods/pod:1/cpu.max", "300000 100000");
  write("/cg/pods/pod:1/app/cpu.max", "max 100000");
  write("/cg/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(cgroup_cpu_quota(root), 3);
}

TEST_F(CgroupQuota, ReadsVersion1ThroughAContainersMount) {
  write("/proc/self/cgroup", "5:cpuset:/elsewhere\n4:cpu,cpuacct:/docker/abc/inner\n0::/");
  write("/proc/self/mountinfo",
        "31 30 0:27 / /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
        "32 30 0:28 /docker/ab /cg/neighbour rw - cgroup cgroup rw,cpu,cpuacct\n"
        "33 30 0:28 /docker/abc /cg/my\\040cpu rw - cgroup cgroup rw,cpu,cpuacct");
  for (const std::string folder : {"/cg/cpuset", "/cg/neighbour", "/cg/my cpu", "/cg/my cpu/inner"}) {
    write(folder + "/cpu.cfs_quota_us", "50000");
    write(folder + "/cpu.cfs_period_us", "50000");
  }
  write("/cg/my cpu/cpu.cfs_quota_us", "-1");
  write("/cg/my cpu/inner/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(cgroup_cpu_quota(root), 4);
}

}  // namespace
}  // namespace qkiln::engine
