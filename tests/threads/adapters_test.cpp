#include <gtest/gtest.h>
#include <oneapi/tbb/global_control.h>

#include <cstdint>
#include <memory>
#include <random>

#include "qkiln/adapters/openmp.h"
#include "qkiln/adapters/pthreadpool.h"
#include "qkiln/adapters/tbb.h"
#include "qkiln/convolution.h"
#include "threads/executor_checks.h"

namespace qkiln::testing {
namespace {

/// A layer that is large enough to be spread.
std::vector<std::int32_t> convolve(Executor* executor) {
  std::minstd_rand random(1);
  const auto random_bytes = [&](std::size_t count) {
    std::vector<std::uint8_t> bytes(count);
    std::ranges::generate(bytes, [&] { return random() >> 8; });
    return bytes;
  };
  const PackedWeights weights({.out_channels = 32, .in_channels = 32, .kernel = {3, 3}}, random_bytes(32UL * 32 * 9));
  const Convolution convolution(weights, {.input = {30, 30}, .dst_type = DataType::s32, .rescale = Rescale::none});
  const auto src = random_bytes(convolution.src_bytes());
  std::vector<std::int32_t> dst(convolution.dst_bytes() / sizeof(std::int32_t));
  std::vector<std::byte> scratch(convolution.scratch_bytes(executor != nullptr ? executor->concurrency() : 1));
  convolution.run({.src = src, .dst = dst, .scratch = scratch}, Quantization(convolution, {}), executor);
  return dst;
}

void expect_good_executor(Executor& executor, int threads) {
  EXPECT_EQ(executor.concurrency(), threads);
  for (const int count : {0, 1, 2, 3, 100}) EXPECT_TRUE(runs_each_task_once(executor, count)) << count << " tasks";
  EXPECT_EQ(std::ssize(threads_of_simultaneous_tasks(executor)), threads);
  EXPECT_TRUE(convolve(&executor) == convolve(nullptr));
}

TEST(Adapters, Pthreadpool) {
  const std::unique_ptr<pthreadpool, void (*)(pthreadpool_t)> pool(pthreadpool_create(3), pthreadpool_destroy);
  PthreadpoolExecutor executor(pool.get());
  expect_good_executor(executor, 3);
  PthreadpoolExecutor without_pool(nullptr);
  expect_good_executor(without_pool, 1);
}

/// Newer versions of the library can change a pool's count, which would outgrow a scratch that was sized before.
TEST(Adapters, PthreadpoolIsAskedForItsCountOnlyOnce) {
  pthreadpool_t pool = pthreadpool_create(3);
  const PthreadpoolExecutor executor(pool);
  pthreadpool_destroy(pool);
  const std::unique_ptr<pthreadpool, void (*)(pthreadpool_t)> in_its_place(pthreadpool_create(2), pthreadpool_destroy);
  EXPECT_EQ(executor.concurrency(), 3);
}

TEST(Task, KeepsATemporaryThatFitsInIt) {
  int total = 0;
  const auto make = [](int& sum) -> Task { return [&sum](int index) { sum += index; }; };
  const Task task = make(total);
  int other = 0;
  make(other)(1);
  task(5);
  EXPECT_EQ(std::pair(total, other), std::pair(5, 1));
}

TEST(Adapters, OpenMp) {
  OpenMpExecutor executor(3);
  expect_good_executor(executor, 3);
  omp_set_num_threads(2);
  OpenMpExecutor by_default;
  expect_good_executor(by_default, 2);
}

TEST(Adapters, Tbb) {
  const tbb::global_control whatever_the_machine(tbb::global_control::max_allowed_parallelism, 3);
  tbb::task_arena arena(3);
  TbbExecutor executor(arena);
  expect_good_executor(executor, 3);
  arena.execute([] {
    TbbExecutor in_current_arena;
    expect_good_executor(in_current_arena, 3);
  });
}

TEST(Adapters, OpenMpAndTbbNest) {
  OpenMpExecutor openmp(2);
  TbbExecutor tbb;
  for (Executor* executor : std::vector<Executor*>{&openmp, &tbb}) {
    std::atomic<int> right = 0;
    executor->parallel_for(4, [&](int) { right += runs_each_task_once(*executor, 5) ? 1 : 0; });
    EXPECT_EQ(right, 4);
  }
}

TEST(Adapters, TbbFinishesInsideACancelledGroup) {
  bool finished = false;
  tbb::task_group group;
  group.run_and_wait([&] {
    group.cancel();
    TbbExecutor executor;
    finished = runs_each_task_once(executor, 100);
  });
  EXPECT_TRUE(finished);
}

}  // namespace
}  // namespace qkiln::testing
