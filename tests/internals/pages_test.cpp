#include "base/pages.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <new>

#include "base/aligned.h"

namespace qkiln::testing {
namespace {

constexpr std::size_t huge_page_bytes = std::size_t{1} << 21;

std::uintptr_t address_of(const BulkMemory& memory) { return reinterpret_cast<std::uintptr_t>(memory.bytes().data()); }

TEST(Crowding, CountsTheRunsThatStartInOneSet) {
  for (const Index sign : {1, -1}) {
    for (const auto& [pitch, sharing] : {std::pair(4096, 64),
                                         {3 * 4096 - 1, 64},
                                         {4096 + 4, 16},
                                         {4096 + 64, 1},
                                         {1024, 16},
                                         {1025, 16},
                                         {1365, 22},
                                         {4, 1}}) {
      EXPECT_EQ(runs_in_one_set(64, sign * pitch), sharing) << sign * pitch;
    }
  }
}

TEST(Crowding, APitchJustBesideAPageIsAsBadAsOne) {
  for (const Index pitch : {4095, 4096, 4097, 8192 + 8}) EXPECT_EQ(crowding_of(pitch), page_bytes) << pitch;
  EXPECT_EQ(crowding_of(4096 + 16), cache_line);
  EXPECT_EQ(crowding_of(3 * 512), 512);
}

TEST(Crowding, ARunTakesALineUnlessItSharesOne) {
  for (const Index pitch : {64, 65, 72, 144, 672, -80}) EXPECT_EQ(crowding_of(pitch), cache_line) << pitch;
  for (const Index pitch : {1, 3, 24, 63}) {
    EXPECT_EQ(crowding_of(pitch), pitch);
    EXPECT_EQ(crowding_of(-pitch), pitch);
  }
}

TEST(BulkMemory, IsAlignedAndPopulatingKeepsItsBytes) {
  for (const std::size_t size : {page_bytes - 1, 5 * page_bytes, huge_page_bytes - 1, 2 * huge_page_bytes + 3}) {
    const BulkMemory memory(size);
    ASSERT_EQ(memory.bytes().size(), size);
    EXPECT_EQ(address_of(memory) % (size < huge_page_bytes ? cache_line : huge_page_bytes), 0) << size;
    std::ranges::fill(memory.bytes(), std::byte{7});
    populate(memory.bytes());
    EXPECT_EQ(std::ranges::count(memory.bytes(), std::byte{7}), size);
  }
}

TEST(BulkMemory, LargeOnesGoBackToTheSystem) {
  const auto is_mapped = [](std::byte* start) { return msync(start, huge_page_bytes, MS_ASYNC) == 0; };
  std::byte* start = nullptr;
  {
    const BulkMemory memory(huge_page_bytes);
    start = memory.bytes().data();
    EXPECT_TRUE(is_mapped(start));
  }
  EXPECT_FALSE(is_mapped(start));
}

TEST(BulkMemory, MoreThanTheAddressSpaceIsOutOfMemory) {
  EXPECT_THROW(BulkMemory(std::size_t{1} << 60), std::bad_alloc);
}

}  // namespace
}  // namespace qkiln::testing
