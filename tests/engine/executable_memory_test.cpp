#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "jit_test.h"

namespace qkiln::testing {
namespace {

using ExecutableMemory = JitTest;

/// From now on, the calling thread cannot map pages that have all of these protections.
void deny_on_this_thread(unsigned protections, unsigned action = SECCOMP_RET_ERRNO | EACCES) {
  constexpr unsigned third_argument = offsetof(seccomp_data, args) + (2 * sizeof(std::uint64_t));
  auto steps = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mmap, 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, third_argument),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, protections),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, protections, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog filter{.len = steps.size(), .filter = steps.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
  if (action == SECCOMP_RET_KILL_PROCESS) return;
  ASSERT_EQ(mmap(nullptr, 1, static_cast<int>(protections), MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), MAP_FAILED);
}

[[noreturn]] void report_and_exit() {
  const ::testing::TestResult& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
  std::_Exit(result.Failed() ? 1 : 0);
}

/// A filter cannot be removed, so it gets a process of its own.
void in_child_process(const std::function<void()>& body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((body(), report_and_exit()), ::testing::ExitedWithCode(0), "");
}

TEST_F(ExecutableMemory, WhenDeniedTheEngineRunsOnPortableAndSaysWhy) {
  in_child_process([&] {
    deny_on_this_thread(PROT_EXEC);
    const Engine engine = jit_engine();
    EXPECT_EQ(engine.isa(), Isa::portable);
    EXPECT_EQ(engine.available_isas(), std::vector{Isa::portable});
    EXPECT_NE(engine.isa_reason().find("executable memory"), std::string::npos) << engine.isa_reason();
    EXPECT_TRUE(runs_right(convolution.plan(engine)));
    EXPECT_TRUE(runs_right(reorder.plan(engine)));
  });
}

TEST_F(ExecutableMemory, IsNotEvenAskedForWithALimitOfPortable) {
  in_child_process([&] {
    deny_on_this_thread(PROT_EXEC, SECCOMP_RET_KILL_PROCESS);
    const Engine engine({.max_isa = Isa::portable});
    EXPECT_TRUE(runs_right(convolution.plan(engine)));
    EXPECT_TRUE(runs_right(reorder.plan(engine)));
  });
}

TEST_F(ExecutableMemory, ALaterDenialIsACleanErrorAndARetryWorks) {
  in_child_process([&] {
    const Engine engine = jit_engine({.cache_bytes = 1 << 24});
    const Reorder earlier = reorder.plan(engine);
    std::jthread([&] {
      deny_on_this_thread(PROT_EXEC);
      EXPECT_TRUE(is_refused([&] { (void)convolution.plan(engine); }, "executable memory", Status::system_error));
      EXPECT_TRUE(runs_right(earlier));
      EXPECT_TRUE(runs_right(reorder.plan(engine)));
    }).join();
    EXPECT_EQ(engine.cache_stats().entries, 1);
    EXPECT_TRUE(runs_right(convolution.plan(engine)));
    EXPECT_EQ(engine.cache_stats().entries, 2);
  });
}

TEST_F(ExecutableMemory, IsNeverWritableEvenForAMoment) {
  in_child_process([&] {
    deny_on_this_thread(PROT_WRITE | PROT_EXEC);
    const Engine engine = jit_engine();
    ASSERT_EQ(engine.isa(), tested_isas().back()) << engine.isa_reason();
    EXPECT_TRUE(runs_right(convolution.plan(engine)));
    EXPECT_TRUE(runs_right(reorder.plan(engine)));
    for (const Mapping& mapping : mappings()) EXPECT_FALSE(mapping.writable && mapping.executable);
  });
}

}  // namespace
}  // namespace qkiln::testing
