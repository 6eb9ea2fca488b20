#include "qkiln/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <functional>
#include <optional>

#include "support/checks.h"
#include "threads/allocations.h"
#include "threads/executor_checks.h"

namespace qkiln::testing {
namespace {

using namespace std::chrono_literals;

/// The exit status of a forked child that returns `body()`; -1 if it crashes or hangs.
int status_of_child(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(body());
  }
  int status = 0;
  return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 3, 8}) {
    ThreadPool pool(threads);
    EXPECT_EQ(pool.concurrency(), threads);
    for (const int count : {0, 1, 2, 3, 7, 8, 9, 1000}) {
      for (int repeat = 0; repeat < 100; ++repeat) {
        ASSERT_TRUE(runs_each_task_once(pool, count)) << threads << " threads, " << count << " tasks";
      }
    }
  }
}

TEST(ThreadPool, KeepsEachTaskOnItsThreadAwakeOrAsleep) {
  ThreadPool pool(4);
  const auto first = threads_of_simultaneous_tasks(pool);
  ASSERT_EQ(first.size(), 4);
  EXPECT_EQ(first[0], std::this_thread::get_id());
  for (const auto pause : {0ms, 1ms, 20ms}) {
    std::this_thread::sleep_for(pause);
    EXPECT_EQ(threads_of_simultaneous_tasks(pool), first);
  }
}

TEST(ThreadPool, LosesNoWakeUpAroundTheEndOfTheSpin) {
  ThreadPool pool(2);
  for (auto pause = 800us; pause < 1200us; pause += 4us) {
    std::this_thread::sleep_for(pause);
    ASSERT_FALSE(threads_of_simultaneous_tasks(pool).empty());
    std::atomic<bool> started = false;
    bool finished = false;
    pool.parallel_for(2, [&](int index) {
      while (index == 0 && !started) std::this_thread::yield();
      if (index == 0) return;
      started = true;
      std::this_thread::sleep_for(pause);
      finished = true;
    });
    ASSERT_TRUE(finished);
  }
}

TEST(ThreadPool, UsesNoProcessorWhenIdle) {
  ThreadPool pool(4);
  ASSERT_FALSE(threads_of_simultaneous_tasks(pool).empty());
  std::this_thread::sleep_for(50ms);
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(200ms);
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 50);
}

TEST(ThreadPool, AllocatesNothingToRun) {
  ThreadPool pool(3);
  await_start(pool);
  std::atomic<int> sum = 0;
  EXPECT_EQ(count_allocations([&] { pool.parallel_for(100, [&](int index) { sum += index; }); }), 0);
  EXPECT_EQ(sum, 4950);
  EXPECT_GT(count_allocations([] { ThreadPool another(1); }), 0);
}

TEST(ThreadPool, Nests) {
  ThreadPool pool(3);
  std::atomic<int> right = 0;
  pool.parallel_for(50, [&](int) { right += runs_each_task_once(pool, 5) ? 1 : 0; });
  EXPECT_EQ(right, 50);
}

TEST(ThreadPool, ServesSeveralCallers) {
  ThreadPool pool(3);
  std::atomic<int> right = 0;
  std::vector<std::thread> callers(4);
  for (auto& caller : callers) {
    caller = std::thread([&] {
      for (int job = 0; job < 2000; ++job) right += runs_each_task_once(pool, job % 7) ? 1 : 0;
    });
  }
  for (auto& caller : callers) caller.join();
  EXPECT_EQ(right, 8000);
}

TEST(ThreadPool, WorksAndEndsInAForkedChild) {
  std::optional<ThreadPool> pool(3);
  const auto use_and_destroy = [&] {
    const bool right = runs_each_task_once(*pool, 10);
    pool.reset();
    return right ? 0 : 1;
  };
  EXPECT_EQ(status_of_child(use_and_destroy), 0);

  std::atomic<bool> stop = false;
  std::thread other_caller([&] {
    while (!stop) pool->parallel_for(3, [](int) {});
  });
  for (int repeat = 0; repeat < 10; ++repeat) EXPECT_EQ(status_of_child(use_and_destroy), 0);
  stop = true;
  other_caller.join();
  EXPECT_FALSE(threads_of_simultaneous_tasks(*pool).empty());
}

/// Calls exit, which destroys a static pool, from inside one task or else after the job.
void exit_in_task(int exiting_task) {
  alarm(60);
  static ThreadPool pool(2);
  std::atomic<int> started = 0;
  const auto leave = [] { std::exit(7); };  // NOLINT(concurrency-mt-unsafe): that is the test.
  pool.parallel_for(2, [&](int index) {
    ++started;
    while (started < 2) std::this_thread::yield();
    if (index == exiting_task) leave();
  });
  leave();
}

TEST(ThreadPoolDeathTest, SurvivesExitFromAnyThread) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_in_task(-1), ::testing::ExitedWithCode(7), "");
  EXPECT_EXIT(exit_in_task(0), ::testing::ExitedWithCode(7), "");
  EXPECT_EXIT(exit_in_task(1), ::testing::ExitedWithCode(7), "");
}

TEST(ThreadPool, FollowsTheAffinityMask) {
  int threads = 0;
  std::thread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof(one), &one) == 0) threads = ThreadPool().concurrency();
  }).join();
  EXPECT_EQ(threads, 1);
}

TEST(ThreadPool, RefusesAnAbsurdSize) {
  EXPECT_TRUE(is_refused([] { ThreadPool pool(-1); }, "threads is -1"));
  EXPECT_TRUE(is_refused([] { ThreadPool pool(1'000'000); }, "threads is 1000000", Status::unsupported));
}

TEST(ThreadPool, ReportsAThreadThatCannotStart) {
  pthread_attr_t usual;
  pthread_attr_t impossible;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  ASSERT_EQ(pthread_attr_init(&impossible), 0);
  ASSERT_EQ(pthread_attr_setstacksize(&impossible, std::size_t{1} << 60), 0);
  ASSERT_EQ(pthread_setattr_default_np(&impossible), 0);
  EXPECT_TRUE(is_refused([] { ThreadPool pool(3); }, "cannot start thread 2 of 3", Status::system_error));
  ASSERT_EQ(pthread_setattr_default_np(&usual), 0);
  ThreadPool retry(3);
  EXPECT_TRUE(runs_each_task_once(retry, 3));
}

}  // namespace
}  // namespace qkiln::testing
