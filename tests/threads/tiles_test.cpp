#include "qkiln/tiles.h"

#include <gtest/gtest.h>

#include <limits>
#include <vector>

#include "qkiln/thread_pool.h"
#include "support/checks.h"

namespace qkiln::testing {
namespace {

constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();

template <std::size_t Rank>
auto tiles_in(const TileGrid<Rank>& grid, Range range) {
  std::vector<typename TileGrid<Rank>::Tile> tiles;
  grid.for_each(range, [&](const auto& tile) { tiles.push_back(tile); });
  return tiles;
}

/// Compares every range of tiles with tiles that are each found by division.
template <std::size_t Rank>
void expect_row_major(const std::array<std::int64_t, Rank>& extents, const std::array<std::int64_t, Rank>& sizes,
                      std::int64_t count) {
  const TileGrid<Rank> grid(extents, sizes);
  ASSERT_EQ(grid.count(), count);
  std::vector<typename TileGrid<Rank>::Tile> all(count);
  for (std::int64_t number = 0; number < count; ++number) {
    std::int64_t rest = number;
    for (std::size_t axis = Rank; axis-- > 0;) {
      const std::int64_t along = (extents[axis] + sizes[axis] - 1) / sizes[axis];
      const std::int64_t begin = rest % along * sizes[axis];
      all[number][axis] = {.begin = begin, .end = std::min(begin + sizes[axis], extents[axis])};
      rest /= along;
    }
  }
  for (std::int64_t begin = 0; begin <= count; ++begin) {
    for (std::int64_t end = begin; end <= count; ++end) {
      ASSERT_TRUE(tiles_in(grid, {begin, end}) == std::vector(all.begin() + begin, all.begin() + end))
          << "rank " << Rank << ", tiles " << begin << " to " << end;
    }
  }
  EXPECT_TRUE(tiles_in(grid, {-5, largest}) == all);
}

TEST(Shares, AreConsecutiveAndEven) {
  for (const std::int64_t total : std::vector<std::int64_t>{0, 1, 5, 64, largest}) {
    for (const int count : {1, 2, 7, 100}) {
      std::int64_t next = 0;
      for (int index = 0; index < count; ++index) {
        const Range share = share_of(total, {.index = index, .count = count});
        const std::int64_t extra = share.size() - (total / count);
        ASSERT_TRUE(share.begin == next && (extra == 0 || extra == 1)) << index << " of " << count << " in " << total;
        next = share.end;
      }
      EXPECT_EQ(next, total);
    }
  }
}

TEST(Shares, RefuseAPartThatDoesNotExist) {
  for (const Part part : {Part{.index = 2, .count = 2}, Part{.index = -1, .count = 2}, Part{.index = 0, .count = 0}}) {
    EXPECT_TRUE(is_refused([&] { std::ignore = share_of(10, part); }, "part: index"));
  }
}

TEST(TileGrid, WalksAnyRangeInRowMajorOrder) {
  expect_row_major<1>({10}, {3}, 4);
  expect_row_major<2>({4, 5}, {2, 9}, 2);
  expect_row_major<3>({3, 1, 7}, {1, 1, 2}, 12);
  expect_row_major<4>({2, 5, 4, 3}, {1, 2, 2, 2}, 24);
  expect_row_major<3>({3, 0, 7}, {1, 1, 2}, 0);
}

TEST(TileGrid, CountsIn64Bits) {
  const TileGrid<2> grid({std::int64_t{1} << 40, largest}, {1, largest - 1});
  ASSERT_EQ(grid.count(), std::int64_t{1} << 41);
  const auto last = tiles_in(grid, {.begin = grid.count() - 1, .end = grid.count()}).at(0);
  EXPECT_EQ(last[0].end, std::int64_t{1} << 40);
  EXPECT_TRUE((last[1] == Range{.begin = largest - 1, .end = largest}));
  EXPECT_EQ(TileGrid<3>({largest, largest, 0}, {1, 1, 1}).count(), 0);
}

TEST(TileGrid, RefusesImpossibleSizes) {
  EXPECT_TRUE(is_refused([] { TileGrid<2> grid({4, -1}, {1, 1}); }, "axis 1 has extent -1"));
  EXPECT_TRUE(is_refused([] { TileGrid<2> grid({4, 4}, {0, 1}); }, "tile size 0"));
  EXPECT_TRUE(is_refused([] { TileGrid<2> grid({largest, 2}, {1, 1}); }, "overflows"));
}

TEST(TiledLoop, VisitsEachElementOnce) {
  ThreadPool few(3);
  ThreadPool more_than_tiles(20);
  for (Executor* executor : std::vector<Executor*>{nullptr, &few, &more_than_tiles}) {
    std::vector<int> visits(13UL * 11);
    parallel_for(executor, TileGrid<2>({13, 11}, {4, 3}), [&](const auto& tile) {
      for (auto row = tile[0].begin; row < tile[0].end; ++row) {
        for (auto column = tile[1].begin; column < tile[1].end; ++column) ++visits.at((row * 11) + column);
      }
    });
    EXPECT_EQ(visits, std::vector<int>(visits.size(), 1));
  }
}

}  // namespace
}  // namespace qkiln::testing
