#include "qkiln/memory_desc.h"

#include <gtest/gtest.h>

#include <limits>
#include <sstream>

#include "support/checks.h"
#include "support/elements.h"

namespace qkiln::testing {
namespace {

using enum DataType;
using Blocks = std::vector<MemoryDesc::Block>;

constexpr std::int64_t int64_max = std::numeric_limits<std::int64_t>::max();

void expect_offsets(const MemoryDesc& desc, const Dims& dims, const std::function<std::int64_t(const Dims&)>& formula) {
  Dims index(dims.size());
  do {
    ASSERT_EQ(desc.offset_of(index), formula(index)) << desc << " at " << dims_text(index);
  } while (advance(index, dims));
}

TEST(MemoryDesc, IsRowMajorByDefault) {
  const MemoryDesc desc({2, 3, 5}, s16);
  EXPECT_EQ(desc.rank(), 3);
  EXPECT_EQ(desc.strides(), (Dims{15, 5, 1}));
  EXPECT_EQ(desc.padded_dims(), desc.dims());
  EXPECT_EQ(desc.size_bytes(), 60);
  EXPECT_TRUE(desc.blocks().empty());
  EXPECT_EQ(MemoryDesc(Dims(8, 2), u8).size_bytes(), 256);
}

TEST(MemoryDesc, DimsStayLogicalWhateverTheLayout) {
  const MemoryDesc desc({2, 3, 5, 7}, f32, "nhwc");
  EXPECT_EQ(desc.dims(), (Dims{2, 3, 5, 7}));
  EXPECT_EQ(desc.strides(), (Dims{105, 1, 21, 3}));
}

TEST(MemoryDesc, BlocksPadTheirAxis) {
  const MemoryDesc desc({2, 19, 3, 5}, f32, "nChw16c");
  EXPECT_EQ(desc.padded_dims(), (Dims{2, 32, 3, 5}));
  EXPECT_EQ(desc.blocks(), (Blocks{{1, 16}}));
  EXPECT_EQ(desc.strides(), (Dims{480, 240, 80, 16}));
  EXPECT_EQ(desc.size_bytes(), 3840);
  expect_offsets(desc, desc.padded_dims(), [](const Dims& i) {
    return (i[0] * 480) + (i[1] / 16 * 240) + (i[2] * 80) + (i[3] * 16) + (i[1] % 16);
  });
}

TEST(MemoryDesc, AnAxisMayBeBlockedTwice) {
  const MemoryDesc desc({17, 21, 1, 2}, s8, "OIhw4i16o4i");
  EXPECT_EQ(desc.padded_dims(), (Dims{32, 32, 1, 2}));
  EXPECT_EQ(desc.blocks(), (Blocks{{1, 4}, {0, 16}, {1, 4}}));
  expect_offsets(desc, desc.padded_dims(), [](const Dims& i) {
    return (i[0] / 16 * 1024) + (i[1] / 16 * 512) + (i[3] * 256) + (i[1] / 4 % 4 * 64) + (i[0] % 16 * 4) + (i[1] % 4);
  });
}

TEST(MemoryDesc, BothSpellingsNameOneLayout) {
  const std::vector<std::pair<const char*, std::string>> names{{"x", "a"},
                                                               {"nc", "ab"},
                                                               {"cn", "ba"},
                                                               {"oi", "ab"},
                                                               {"io", "ba"},
                                                               {"ncw", "abc"},
                                                               {"nwc", "acb"},
                                                               {"wio", "cba"},
                                                               {"nchw", "abcd"},
                                                               {"nhwc", "acdb"},
                                                               {"chwn", "bcda"},
                                                               {"ohwi", "acdb"},
                                                               {"hwio", "cdba"},
                                                               {"iohw", "bacd"},
                                                               {"goiw", "abcd"},
                                                               {"ndhwc", "acdeb"},
                                                               {"dhwio", "cdeba"},
                                                               {"hwigo", "decab"},
                                                               {"goidhw", "abcdef"},
                                                               {"nCw8c", "aBc8b"},
                                                               {"nChw16c", "aBcd16b"},
                                                               {"nCdhw4c", "aBcde4b"},
                                                               {"NChw32n32c", "ABcd32a32b"},
                                                               {"Ohwi16o", "Acdb16a"},
                                                               {"OIhw4i16o4i", "ABcd4b16a4b"},
                                                               {"Goihw16g", "Abcde16a"},
                                                               {"gOIhw2i8o4i", "aBCde2c8b4c"},
                                                               {"nChw7c", "aBcd7b"},
                                                               {"nchW5w", "abcD5d"}};
  for (const auto& [named, lettered] : names) {
    Dims dims{35, 37, 9, 6, 3, 2};
    dims.resize(std::min(lettered.find_first_of("123456789"), lettered.size()));
    EXPECT_EQ(MemoryDesc(dims, f32, named), MemoryDesc(dims, f32, lettered)) << named;
  }
}

TEST(MemoryDesc, StridesMayBeZeroOrNegative) {
  const MemoryDesc desc = MemoryDesc::strided({3, 4, 2}, s32, {-10, 0, 3}, 25);
  EXPECT_EQ(desc.offset(), 25);
  EXPECT_EQ(desc.offset_of({2, 3, 1}), 8);
  EXPECT_EQ(desc.size_bytes(), 29 * 4);
}

TEST(MemoryDesc, SizesAreSixtyFourBit) {
  const MemoryDesc desc({1 << 20, 1 << 20, 3}, f32);
  EXPECT_EQ(desc.size_bytes(), std::size_t{12} << 40);
  EXPECT_EQ(desc.offset_of({1 << 19, 0, 2}), (std::int64_t{3} << 39) + 2);
}

TEST(MemoryDesc, AnAxisOfSizeZeroTakesNoBytes) {
  EXPECT_EQ(MemoryDesc({3, 0, 5}, f32).size_bytes(), 0);
  EXPECT_EQ(MemoryDesc({0, 3, 5}, f32, "aBc8b").size_bytes(), 0);
}

TEST(MemoryDesc, AViewAddressesItsParentsElements) {
  for (const char* layout : {"nchw", "nhwc", "nChw8c", "nChw2c4c"}) {
    const MemoryDesc whole({3, 21, 4, 5}, u8, layout);
    const MemoryDesc part = whole.view({1, 8, 2, 0}, {2, 13, 1, 4});
    EXPECT_EQ(part.dims(), (Dims{2, 13, 1, 4}));
    EXPECT_LE(part.size_bytes(), whole.size_bytes());
    expect_offsets(part, part.dims(),
                   [&](const Dims& i) { return whole.offset_of({i[0] + 1, i[1] + 8, i[2] + 2, i[3]}); });
    EXPECT_EQ(part.view({1, 8, 0, 1}, {1, 5, 1, 2}), whole.view({2, 16, 2, 1}, {1, 5, 1, 2}));
  }
}

TEST(MemoryDesc, EqualityIsAboutWhereElementsLie) {
  const MemoryDesc desc({2, 3, 4, 5}, f32, "nhwc");
  EXPECT_EQ(desc, MemoryDesc::strided({2, 3, 4, 5}, f32, {60, 1, 15, 3}));
  EXPECT_NE(desc, MemoryDesc::strided({2, 3, 4, 5}, f32, {60, 1, 15, 3}, 1));
  EXPECT_NE(desc, MemoryDesc({2, 3, 4, 5}, s32, "nhwc"));
  EXPECT_NE(desc, MemoryDesc({2, 3, 4, 5}, f32, "nchw"));
  EXPECT_EQ(MemoryDesc({2, 1, 4, 5}, f32, "nhwc"), MemoryDesc({2, 1, 4, 5}, f32, "nchw"));
  EXPECT_EQ(MemoryDesc({2, 8, 4, 5}, f32, "nhwc"), MemoryDesc({2, 8, 4, 5}, f32, "nChw8c"));
  EXPECT_EQ(MemoryDesc({2, 16, 4, 5}, f32, "nChw2c4c"), MemoryDesc({2, 16, 4, 5}, f32, "nChw8c"));
  EXPECT_NE(MemoryDesc({1, 7, 1, 1}, f32, "nhwc"), MemoryDesc({1, 7, 1, 1}, f32, "nChw8c"));
}

TEST(MemoryDesc, Prints) {
  EXPECT_EQ(to_string(MemoryDesc({1, 100, 28, 28}, f32, "nChw16c")), "f32 1x100x28x28 aBcd16b");
  std::ostringstream text;
  text << MemoryDesc::strided({2, 3}, u8, {77, -1}, 55);
  for (const char* part : {"u8", "2x3", "77", "-1", "55"})
    EXPECT_NE(text.str().find(part), std::string::npos) << text.str();
}

TEST(MemoryDesc, RefusesUnknownLayouts) {
  for (const char* layout :
       {"", "nch", "nchww", "nnhw", "nchq", "abce", "nChw", "nchw16c", "nChw16", "nChw0c", "nChw16h", "nChw-4c",
        "nChw16C", "nC16chw", "NCHW", "nchw ", "nChw99999999999999999999c"}) {
    EXPECT_TRUE(is_refused([&] { MemoryDesc({2, 3, 4, 5}, f32, layout); }, "layout")) << layout;
  }
}

TEST(MemoryDesc, RefusesImpossibleDims) {
  EXPECT_TRUE(is_refused([] { MemoryDesc({}, f32); }, "dims"));
  EXPECT_TRUE(is_refused([] { MemoryDesc(Dims(9, 1), f32); }, "dims"));
  EXPECT_TRUE(is_refused([] { MemoryDesc({2, -1}, f32); }, "-1"));
  EXPECT_TRUE(is_refused([] { MemoryDesc({2}, static_cast<DataType>(99)); }, "type"));
  EXPECT_TRUE(is_refused([] { (void)MemoryDesc::strided({2, 3}, f32, {1}); }, "strides"));
  EXPECT_TRUE(is_refused([] { (void)MemoryDesc::strided({3}, f32, {-1}, 1); }, "before"));
  EXPECT_TRUE(is_refused([] { (void)MemoryDesc::strided({3}, f32, {1}, -1); }, "offset"));
}

TEST(MemoryDesc, RefusesSizesThatOverflow) {
  EXPECT_TRUE(is_refused([] { MemoryDesc({1LL << 32, 1LL << 32}, u8); }, "overflow"));
  EXPECT_TRUE(is_refused([] { MemoryDesc({1LL << 62}, f32); }, "overflow"));
  EXPECT_TRUE(is_refused([] { MemoryDesc({int64_max}, u8, "A16a"); }, "overflow"));
  EXPECT_TRUE(is_refused([] { (void)MemoryDesc::strided({3}, u8, {int64_max}); }, "overflow"));
  EXPECT_TRUE(is_refused([] { (void)MemoryDesc::strided({3}, u8, {-int64_max - 1}); }, "overflow"));
  EXPECT_TRUE(is_refused([] { (void)MemoryDesc::strided({2}, u8, {1}, int64_max); }, "overflow"));
}

TEST(MemoryDesc, RefusesIndicesAndViewsOutsideIt) {
  const MemoryDesc desc({2, 19}, f32, "aB8b");
  for (const Dims& index : {Dims{2, 0}, Dims{0, 24}, Dims{-1, 0}, Dims{0}}) {
    EXPECT_TRUE(is_refused([&] { (void)desc.offset_of(index); }, "index")) << dims_text(index);
  }
  EXPECT_TRUE(is_refused([&] { (void)desc.view({1, 0}, {2, 8}); }, "view"));
  EXPECT_TRUE(is_refused([&] { (void)desc.view({-1, 0}, {1, 8}); }, "view"));
  EXPECT_TRUE(is_refused([&] { (void)desc.view({1, 0}, {int64_max, 8}); }, "view"));
  EXPECT_TRUE(is_refused([&] { (void)desc.view({0}, {1}); }, "view"));
  EXPECT_TRUE(is_refused([&] { (void)desc.view({0, 4}, {2, 4}); }, "block"));
  EXPECT_TRUE(is_refused([&] { (void)desc.view({0, 0}, {2, 9}); }, "block"));
}

}  // namespace
}  // namespace qkiln::testing
