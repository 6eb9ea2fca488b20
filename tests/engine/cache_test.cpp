#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <functional>
#include <optional>
#include <thread>

#include "heap.h"
#include "jit_test.h"
#include "support/elements.h"

namespace qkiln::testing {
namespace {

using Planner = std::function<void(const Engine&)>;

class Cache : public JitTest {
 protected:
  static std::size_t bytes_of(const Planner& plan) {
    const Engine engine = jit_engine({.cache_bytes = 1 << 24});
    plan(engine);
    EXPECT_EQ(engine.cache_stats().entries, 1);
    return engine.cache_stats().bytes;
  }

  static bool hits(const Engine& engine, const Planner& plan) {
    const CacheStats before = engine.cache_stats();
    plan(engine);
    const CacheStats after = engine.cache_stats();
    EXPECT_EQ(after.hits + after.misses, before.hits + before.misses + 1);
    EXPECT_LE(after.bytes, after.budget);
    return after.hits > before.hits;
  }

  /// Holds either kernel, but not both.
  [[nodiscard]] Engine one_entry_engine() const {
    return jit_engine({.cache_bytes = std::max(bytes_of(plan_convolution), bytes_of(plan_reorder))});
  }

  const Planner plan_convolution = [this](const Engine& engine) { (void)convolution.plan(engine); };
  const Planner plan_reorder = [this](const Engine& engine) { (void)reorder.plan(engine); };
};

void on_eight_threads(const std::function<void()>& body) {
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) thread = std::jthread(body);
}

TEST_F(Cache, CountsHitsMissesAndWholePages) {
  const Engine engine = jit_engine({.cache_bytes = 1 << 20});
  EXPECT_FALSE(hits(engine, plan_convolution));
  EXPECT_FALSE(hits(engine, plan_reorder));
  EXPECT_TRUE(hits(engine, plan_convolution));
  EXPECT_TRUE(hits(Engine(engine), plan_reorder));
  const CacheStats stats = engine.cache_stats();
  EXPECT_EQ(stats.entries, 2);
  EXPECT_EQ(stats.evictions, 0);
  EXPECT_EQ(stats.bytes, bytes_of(plan_convolution) + bytes_of(plan_reorder));
  EXPECT_EQ(stats.bytes % 4096, 0);
  EXPECT_EQ(stats.budget, 1 << 20);
  EXPECT_FALSE(hits(jit_engine(), plan_reorder)) << "two engines share a cache";
}

TEST_F(Cache, ConvolutionsAndReordersEvictEachOtherInOrderOfLastUse) {
  const ConvolutionCase pointwise(dense(16, 16, {8}, {1}));
  const Planner other_convolution = [&](const Engine& engine) { (void)pointwise.plan(engine); };
  const Planner other_reorder = [](const Engine& engine) {
    Reorder({{300}, DataType::s8}, {{300}, DataType::f32}, {}, engine);
  };
  const auto expect_eviction = [](const Planner& kept, const Planner& evicted, const Planner& newcomer) {
    // Room for any two, but not for all three.
    const Engine engine = jit_engine({.cache_bytes = bytes_of(kept) + bytes_of(evicted) + bytes_of(newcomer) - 1});
    EXPECT_FALSE(hits(engine, kept));
    EXPECT_FALSE(hits(engine, evicted));
    EXPECT_TRUE(hits(engine, kept));
    EXPECT_FALSE(hits(engine, newcomer));
    EXPECT_EQ(engine.cache_stats().evictions, 1);
    EXPECT_TRUE(hits(engine, kept));
    EXPECT_TRUE(hits(engine, newcomer));
    EXPECT_FALSE(hits(engine, evicted));
  };
  expect_eviction(plan_convolution, plan_reorder, other_convolution);
  expect_eviction(plan_reorder, plan_convolution, other_reorder);
}

TEST_F(Cache, BatchHeightAndValuesAreNotInTheKey) {
  for (ConvolutionShape shape : shape_of_each_family()) {
    const Engine engine = jit_engine({.cache_bytes = 1 << 24});
    shape.input = {24, 24};
    const ConvolutionCase first(shape);
    (void)first.plan(engine);
    const std::uint64_t misses = engine.cache_stats().misses;
    shape.input = {72, 24};
    shape.batch = 3;
    ConvolutionCase second(shape, {.seed = 2});
    // Some backends choose their arithmetic from the weights.
    second.weights = first.weights;
    (void)second.plan(engine);
    EXPECT_EQ(engine.cache_stats().misses, misses) << second.description;
  }
}

TEST_F(Cache, ABudgetOfZeroKeepsNothing) {
  const Engine engine = jit_engine({.cache_bytes = 0});
  EXPECT_TRUE(runs_right(convolution.plan(engine)));
  EXPECT_FALSE(hits(engine, plan_convolution));
  EXPECT_EQ(engine.cache_stats().entries, 0);
}

TEST_F(Cache, PlansOutliveTheirEvictionAndTheirEngine) {
  const std::size_t executable_before = executable_bytes();
  {
    std::optional<Engine> engine = one_entry_engine();
    const PlannedConvolution evicted_convolution = convolution.plan(*engine);
    const Reorder evicted_reorder = reorder.plan(*engine);
    plan_convolution(*engine);
    EXPECT_EQ(engine->cache_stats().evictions, 2);
    EXPECT_TRUE(runs_right(evicted_convolution));
    EXPECT_TRUE(runs_right(evicted_reorder));
    engine.reset();
    EXPECT_TRUE(runs_right(evicted_convolution));
    EXPECT_TRUE(runs_right(reorder.plan(jit_engine())));
    EXPECT_TRUE(runs_right(evicted_reorder));
    EXPECT_GT(executable_bytes(), executable_before);
  }
  EXPECT_EQ(executable_bytes(), executable_before);
}

TEST_F(Cache, ManyThreadsThatWantOneKernelGenerateItOnce) {
  std::vector<Engine> engines(40, Engine());
  for (Engine& engine : engines) engine = jit_engine({.cache_bytes = 1 << 24});
  std::barrier start(8);
  on_eight_threads([&] {
    for (const Engine& engine : engines) {
      const PackedWeights weights(convolution.weights_desc, convolution.weights, engine);
      start.arrive_and_wait();
      const Convolution planned(weights, convolution.desc);
      EXPECT_TRUE(runs_right({planned, Quantization(planned, convolution.values.view())}));
    }
  });
  for (const Engine& engine : engines) {
    EXPECT_EQ(engine.cache_stats().misses, 1);
    EXPECT_EQ(engine.cache_stats().hits, 7);
  }
}

TEST_F(Cache, EightThreadsRunOnePlanWhileAOneEntryCacheChurns) {
  const Engine engine = one_entry_engine();
  const PlannedConvolution shared = convolution.plan(engine);
  on_eight_threads([&] {
    for (int round = 0; round < 40; ++round) {
      ASSERT_TRUE(runs_right(shared));
      ASSERT_TRUE(runs_right(reorder.plan(engine)));
      ASSERT_TRUE(runs_right(convolution.plan(engine)));
    }
  });
  EXPECT_GE(engine.cache_stats().evictions, 40);
  EXPECT_EQ(engine.cache_stats().entries, 1);
}

TEST_F(Cache, ServesAChildThatIsForkedWhileAnotherThreadGeneratesTheSameKernel) {
#ifdef QKILN_SANITIZED_HEAP
  GTEST_SKIP() << "a sanitizer's allocator does not survive such a fork";
#endif
  const Engine engine = jit_engine({.cache_bytes = 0});
  const std::jthread planner([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) (void)convolution.plan(engine);
  });
  for (int trial = 0; trial < 24; ++trial) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      std::_Exit(runs_right(convolution.plan(engine)) ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0) << "trial " << trial;
  }
}

void plan_random_shape(const Engine& engine, Random& random) {
  const Dims image{random.between(5, 40), random.between(5, 40)};
  const std::int64_t channels = random.between(1, 40);
  if (random.one_in(3)) {
    const Dims dims{1, channels, image[0], image[1]};
    const char* layout = random.one_of({"nchw", "nhwc", "nChw8c"});
    const Reorder planned({dims, random.one_of(all_types)}, {dims, random.one_of(all_types), layout}, {}, engine);
    return;
  }
  const Dims kernel{random.between(1, 3), random.between(1, 3)};
  const std::int64_t groups = random.one_in(2) ? channels : 1;
  const PackedWeights weights({.out_channels = channels, .in_channels = channels, .groups = groups, .kernel = kernel},
                              Bytes(channels * channels * product(kernel), 1), engine);
  const Stage stage = random.one_of(all_stages());
  const Convolution planned(
      weights, {.input = image, .dst_type = stage.dst_type, .rescale = stage.rescale, .activation = stage.activation});
}

TEST_F(Cache, FiveThousandShapesLevelOffInMemoryAndMappings) {
  constexpr std::size_t budget = std::size_t{256} << 10;
  const std::size_t executable_before = executable_bytes();
  const Engine engine = jit_engine({.cache_bytes = budget});
  Random random(1);
  for (int i = 0; i < 1000; ++i) plan_random_shape(engine, random);
  const std::size_t early_mappings = mappings().size();
  const std::size_t early_heap = heap_bytes();
  for (int i = 1000; i < 5000; ++i) plan_random_shape(engine, random);

  EXPECT_GT(engine.cache_stats().evictions, 2500);
  EXPECT_LE(engine.cache_stats().bytes, budget);
  EXPECT_EQ(executable_bytes(), executable_before + engine.cache_stats().bytes);
  // Neighbouring kernels merge into one mapping by chance, so the count wanders by as much as the cache holds.
  EXPECT_LE(mappings().size(), early_mappings + (budget / 4096));
  // Less than the smallest leak per shape would add up to.
  EXPECT_LE(heap_bytes(), early_heap + 60'000);
}

}  // namespace
}  // namespace qkiln::testing
