// How work is cut into shares, and how idle tasks steal from slow ones.

#include "engine/sharing.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "kernels/sliced_boxes.h"
#include "qkiln/thread_pool.h"
#include "support/executors.h"
#include "support/random.h"

namespace qkiln::testing {
namespace {

using engine::Division;
using engine::Leftovers;

constexpr Work long_rows{.rows = 64, .panels = 1, .cycles_each = 1e6};

TEST(Sharing, EveryCellIsComputedOnce) {
  ThreadPool pool(3);
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    const auto cost = [&] { return random.one_of({0.0, 10.0, 1e3, 1e5}); };
    const Work work{random.between(1, 90), random.between(1, 40), cost(), cost(), cost(), random.between(1, 7)};
    BackwardExecutor backward(random.int32(1, 70));
    const engine::Workers workers{.executor = round % 2 == 0 ? static_cast<Executor*>(&pool) : &backward};
    std::vector<std::atomic<int>> times(work.rows * work.panels);
    engine::share_out(work, workers, [&](int task, const Share& share) {
      EXPECT_LT(task, workers.concurrency);
      EXPECT_LT(task, workers.threads_for(work));
      for (Index row = share.rows.begin; row < share.rows.end; ++row) {
        for (Index panel = share.panels.begin; panel < share.panels.end; ++panel) ++times.at(row * work.panels + panel);
      }
    });
    ASSERT_EQ(std::count(times.begin(), times.end(), 1), std::ssize(times)) << "round " << round;
  }
}

TEST(Sharing, TheCutAvoidsWhatEachShareWouldPayAgain) {
  const Work heavy_weights{.rows = 8, .panels = 8, .cycles_each = 1, .cycles_per_panel = 100};
  const Work heavy_staging{.rows = 8, .panels = 8, .cycles_each = 1, .cycles_per_row = 100};
  EXPECT_EQ(Division(heavy_weights, 2).share(1).rows.size(), 8);
  EXPECT_EQ(Division(heavy_weights, 2).share(1).panels.size(), 4);
  EXPECT_EQ(Division(heavy_staging, 2).share(1).rows.size(), 4);
  EXPECT_EQ(Division(heavy_staging, 2).share(1).panels.size(), 8);
}

/// The rows that each of two tasks computes, if the second does all its work while the first is in its n-th call.
std::map<int, Index> rows_if_first_stalls(const Work& work, int stalled_call) {
  const Division division(work, 2);
  Leftovers leftovers(work, division);
  std::map<int, Index> rows;
  int calls = 0;
  leftovers.work(0, [&](const Share& share) {
    rows[0] += share.rows.size();
    if (calls++ == stalled_call) leftovers.work(1, [&](const Share& other) { rows[1] += other.rows.size(); });
  });
  return rows;
}

TEST(Sharing, AFastTaskTakesWhatASlowOneHasNotStarted) {
  EXPECT_EQ(rows_if_first_stalls(long_rows, 0), (std::map<int, Index>{{0, 20}, {1, 44}}));
  EXPECT_EQ(rows_if_first_stalls(long_rows, 2), (std::map<int, Index>{{0, 28}, {1, 36}}));
  // By its sixth call, the first task is stealing from the second.
  EXPECT_EQ(rows_if_first_stalls(long_rows, 5), (std::map<int, Index>{{0, 36}, {1, 28}}));
}

TEST(Sharing, LeftoversAreWholeTiles) {
  // A share is five tiles and two rows.
  EXPECT_EQ(rows_if_first_stalls({.rows = 64, .cycles_each = 1e6, .tile_rows = 6}, 0),
            (std::map<int, Index>{{0, 18}, {1, 46}}));
}

TEST(Sharing, SharesStayWholeIfCuttingThemCostsTooMuch) {
  const std::map<int, Index> halves{{0, 32}, {1, 32}};
  EXPECT_EQ(rows_if_first_stalls({.rows = 64, .cycles_each = 500}, 0), halves);
  EXPECT_EQ(rows_if_first_stalls({.rows = 64, .cycles_each = 1e6, .cycles_per_panel = 1e7}, 0), halves);
  EXPECT_EQ(rows_if_first_stalls({.rows = 64, .cycles_each = 1e6, .tile_rows = 14}, 0), halves);
}

TEST(SlicedBoxes, SlicesOfABoxStayTogether) {
  // Two images of 11 lines, in boxes of 4, 4 and 3.
  const kernels::SlicedBoxes boxes({2, 11, 5, 1}, {1, 4, 5, 1}, 1);
  using Lines = std::vector<std::array<Index, 3>>;
  const auto images_and_lines = [&](Range rows) {
    Lines found;
    boxes.for_each(rows, [&](const auto& box) { found.push_back({box[0].begin, box[1].begin, box[1].end}); });
    return found;
  };
  const Work work = boxes.in_slices({.rows = 110});
  EXPECT_EQ(work.rows, 24);
  EXPECT_EQ(work.tile_rows, 4);
  EXPECT_EQ(images_and_lines({1, 3}), (Lines{{0, 1, 3}}));
  EXPECT_EQ(images_and_lines({3, 13}), (Lines{{0, 3, 4}, {0, 4, 8}, {0, 8, 11}, {1, 0, 1}}));
  EXPECT_EQ(images_and_lines({11, 12}), Lines{});
}

}  // namespace
}  // namespace qkiln::testing
