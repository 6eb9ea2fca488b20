#include "qkiln/pooling.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>

#include "qkiln/thread_pool.h"
#include "reference.h"
#include "support/direct_run.h"
#include "support/elements.h"
#include "support/property.h"

namespace qkiln::testing {
namespace {

constexpr std::array windowed_kinds{PoolingKind::max, PoolingKind::average};

Windows windows_of(const PoolingDesc& desc) {
  const bool global = desc.kind == PoolingKind::global_average;
  return {desc.input, global ? desc.input : desc.window, desc.stride, desc.dilation, desc.padding};
}

std::string describe(const PoolingDesc& desc, const PoolingValues& values) {
  std::ostringstream text;
  text << std::array{"max", "average", "global_average", "rescaled", "rescaled with padding"}.at(
              static_cast<int>(desc.kind))
       << ' ' << to_string(desc.type) << " batch=" << desc.batch << " channels=" << desc.channels
       << " input=" << dims_text(desc.input) << " window=" << dims_text(desc.window)
       << " stride=" << dims_text(desc.stride) << " dilation=" << dims_text(desc.dilation)
       << " padding=" << dims_text(desc.padding.begin) << ',' << dims_text(desc.padding.end)
       << " pixel_strides=" << desc.src_pixel_stride << ',' << desc.dst_pixel_stride << " src=" << values.src.scale
       << ',' << values.src.zero_point << " dst=" << values.dst.scale << ',' << values.dst.zero_point;
  return text.str();
}

double pool(const PoolingDesc& desc, const std::vector<double>& taps, const PoolingValues& values) {
  const PoolingKind kind = desc.kind;
  if (kind > PoolingKind::global_average) {
    float sum = 0;
    for (const double tap : taps) sum += static_cast<float>(tap - values.src.zero_point) * values.src.scale;
    const auto count =
        static_cast<float>(kind == PoolingKind::rescaled_average ? std::ssize(taps) : product(desc.window));
    return std::nearbyint((sum / count / values.dst.scale) + static_cast<float>(values.dst.zero_point));
  }
  if (kind == PoolingKind::max) return std::ranges::max(taps);
  const double sum = std::accumulate(taps.begin(), taps.end(), 0.0);
  const auto count = static_cast<double>(taps.size());
  if (kind == PoolingKind::average) return std::round(sum / count);
  const float multiplier = values.src.scale / (values.dst.scale * static_cast<float>(count));
  const float mean = static_cast<float>(sum - (count * values.src.zero_point)) * multiplier;
  return static_cast<double>(std::nearbyint(mean)) + values.dst.zero_point;
}

Bytes reference(const PoolingDesc& desc, const PoolingValues& values, const Bytes& source) {
  const auto windows = windows_of(desc).pixels();
  const std::int64_t src_stride = std::max(desc.src_pixel_stride, desc.channels);
  const std::int64_t dst_stride = std::max(desc.dst_pixel_stride, desc.channels);
  const std::int64_t pixels = desc.batch * std::ssize(windows);
  Bytes output(((pixels - 1) * dst_stride) + desc.channels, GuardedBuffer::junk);
  std::vector<double> taps;
  for (std::int64_t pixel = 0; pixel < pixels; ++pixel) {
    const std::int64_t first_input = pixel / std::ssize(windows) * product(desc.input);
    for (std::int64_t channel = 0; channel < desc.channels; ++channel) {
      taps.clear();
      for (const std::int64_t input : windows[pixel % windows.size()]) {
        if (input == Windows::in_padding) continue;
        taps.push_back(load(source, desc.type, ((first_input + input) * src_stride) + channel));
      }
      store(output, desc.type, (pixel * dst_stride) + channel, pool(desc, taps, values));
    }
  }
  return output;
}

Bytes random_source(const PoolingDesc& desc) {
  Bytes source((((desc.batch * product(desc.input)) - 1) * std::max(desc.src_pixel_stride, desc.channels)) +
               desc.channels);
  Random(source.size()).fill(source);
  return source;
}

::testing::AssertionResult follows_the_formula(const PoolingDesc& desc, const PoolingValues& values,
                                               const Bytes& source) {
  return always_writes<Pooling>(describe(desc, values), desc, values, source, reference(desc, values, source),
                                desc.type);
}

::testing::AssertionResult follows_the_formula(const PoolingDesc& desc, const PoolingValues& values = {}) {
  return follows_the_formula(desc, values, random_source(desc));
}

::testing::AssertionResult every_kind_follows_the_formula(DataType type, std::int64_t channels) {
  for (const PoolingKind kind : windowed_kinds) {
    auto result = follows_the_formula({kind, type, 1, channels, {3, 5}, {3, 3}, {2, 2}, {}, {{1, 1}, {1, 1}}});
    if (!result) return result;
  }
  const PoolingValues rescale{{0.3F, 100}, {0.2F, 90}};
  for (const PoolingDesc& desc : std::initializer_list<PoolingDesc>{
           {PoolingKind::rescaled_average, type, 1, channels, {3, 5}, {2, 2}, {}, {}, {{1, 1}, {0, 1}}},
           {PoolingKind::rescaled_average_with_padding, type, 1, channels, {3, 4}, {3, 3}, {}, {}, {{1, 1}, {1, 1}}},
           {PoolingKind::global_average, type, 2, channels, {2, 3}},
           {PoolingKind::global_average, type, 1, channels, {13, 11}},
           {PoolingKind::global_average, type, 1, channels, {17, 19}}}) {
    if (auto result = follows_the_formula(desc, rescale); !result) return result;
  }
  return ::testing::AssertionSuccess();
}

TEST(Pooling, EveryChannelTail) {
  for (int channels = 1; channels <= 130; ++channels) {
    for (const DataType type : byte_types) ASSERT_TRUE(every_kind_follows_the_formula(type, channels));
  }
}

TEST(Pooling, QuickKinds) {
  for (const int channels : {5, 83}) {
    for (const DataType type : byte_types) EXPECT_TRUE(every_kind_follows_the_formula(type, channels));
  }
}

/// Rows of so many outputs between those that reach the padding.
::testing::AssertionResult rows_follow_the_formula(std::int64_t channels, std::int64_t taps, std::int64_t stride,
                                                   std::int64_t outputs) {
  PoolingDesc desc{.type = outputs % 2 == 0 ? DataType::u8 : DataType::s8,
                   .channels = channels,
                   .input = {3, ((outputs - 1) * stride) + taps},
                   .window = {2, taps},
                   .stride = {1, stride},
                   .padding = {{1, taps > stride ? stride : 0}, {0, taps - 1}}};
  for (const PoolingKind kind : {PoolingKind::max, PoolingKind::average, PoolingKind::rescaled_average}) {
    desc.kind = kind;
    const PoolingValues rescale{{0.3F, 100}, {0.2F, 90}};
    auto result = follows_the_formula(desc, kind == PoolingKind::rescaled_average ? rescale : PoolingValues{});
    if (!result) return result;
  }
  return ::testing::AssertionSuccess();
}

TEST(Pooling, QuickTiles) {
  for (const int channels : {1, 7, 83}) EXPECT_TRUE(rows_follow_the_formula(channels, 3, 1, 71));
}

TEST(Pooling, TilesOfEveryWidthAndRest) {
  for (const auto& [taps, stride] : {std::pair{3, 1}, {3, 2}, {2, 2}, {2, 5}, {37, 1}}) {
    for (int outputs = 1; outputs <= 18; ++outputs) {
      for (const int channels : {1, 3, 19, 70}) ASSERT_TRUE(rows_follow_the_formula(channels, taps, stride, outputs));
    }
  }
}

TEST(Pooling, TilesOfEveryChannelTail) {
  for (int channels = 1; channels <= 130; ++channels)
    ASSERT_TRUE(rows_follow_the_formula(channels, 3, 1, 15 + channels % 2));
}

TEST(Pooling, StretchesOfALongRowMayBeShorterThanATile) {
  for (const int channels : {1, 19}) {
    EXPECT_TRUE(follows_the_formula({PoolingKind::max, DataType::u8, 1, channels, {(256 * 256) + 5}, {3}}));
  }
}

TEST(Pooling, SignalsStoredAsColumns) {
  for (const PoolingKind kind : windowed_kinds) {
    for (const PoolingDesc& desc : std::initializer_list<PoolingDesc>{
             {kind, DataType::u8, 2, 19, {301, 1}, {3, 1}, {1, 2}, {2, 1}, {{2, 0}, {1, 0}}},
             {kind, DataType::s8, 2, 19, {7, 9, 1}, {2, 3, 1}, {2, 1, 1}, {}, {{1, 1, 0}, {0, 1, 0}}},
             {kind, DataType::u8, 2, 19, {9, 1, 1}, {4, 1, 1}, {3, 1, 1}},
             {kind, DataType::u8, 2, 19, {9, 1}, {3, 3}, {}, {}, {{1, 1}, {1, 1}}}}) {
      EXPECT_TRUE(follows_the_formula(desc));
    }
  }
}

TEST(Pooling, BatchesOfImagesThatAreOneWindow) {
  for (const int batch : {2, 11, 600}) {
    for (const int channels : {1, 19, 512, 513}) {
      EXPECT_TRUE(follows_the_formula({PoolingKind::global_average, DataType::s8, batch, channels, {2}},
                                      {{0.3F, 100}, {0.2F, 90}}));
      for (const PoolingKind kind : windowed_kinds) {
        EXPECT_TRUE(follows_the_formula({kind, DataType::u8, batch, channels, {2, 1}, {2, 1}}));
        // These have one output too, but must not reach into the next image.
        EXPECT_TRUE(follows_the_formula({kind, DataType::u8, batch, channels, {2}, {2}, {2}, {}, {{1}, {0}}}));
        EXPECT_TRUE(follows_the_formula({kind, DataType::u8, batch, channels, {3}, {2}, {2}}));
      }
    }
  }
}

TEST(Pooling, AverageDividesEverySumExactly) {
  for (const DataType type : byte_types) {
    for (const int taps : {1, 2, 3, 4, 6, 9, 14, 25, 49}) {
      // Channel c sums to c above the least possible.
      const int channels = (255 * taps) + 1;
      Bytes source(taps * channels);
      for (int i = 0; i < taps * channels; ++i) {
        const int share = ((i % channels) + (i / channels)) / taps;
        store(source, type, i, lowest(type) + share);
      }
      EXPECT_TRUE(follows_the_formula({PoolingKind::average, type, 1, channels, {taps}, {taps}}, {}, source));
    }
  }
}

TEST(Pooling, LargeWindowsDoNotOverflow) {
  for (const DataType type : byte_types) {
    for (const Dims& input : {Dims{17, 17}, Dims{300, 300}}) {
      // One channel at each end of each type, and one whose average is a tie or next to one.
      Bytes source;
      for (int i = 0; i < product(input); ++i) {
        source.insert(source.end(), {0, 127, 128, 255, static_cast<std::uint8_t>(253 + (i % 2))});
      }
      EXPECT_TRUE(follows_the_formula({PoolingKind::average, type, 1, 5, input, input}, {}, source));
      EXPECT_TRUE(follows_the_formula({PoolingKind::global_average, type, 1, 5, input}, {{1, 3}, {1.5F, 7}}, source));
    }
  }
}

TEST(Pooling, LargeImages) {
  EXPECT_TRUE(
      follows_the_formula({PoolingKind::max, DataType::u8, 2, 24, {112, 112}, {3, 3}, {2, 2}, {}, {{1, 1}, {1, 1}}}));
  EXPECT_TRUE(follows_the_formula({PoolingKind::average, DataType::s8, 1, 3, {2, 9001}, {2, 2}}));
  EXPECT_TRUE(follows_the_formula({PoolingKind::global_average, DataType::u8, 8, 1280, {7, 7}}, {{2, 128}, {1, 128}}));
}

TEST(Pooling, GlobalAverageTakesSumsBeyondThirtyTwoBits) {
  constexpr std::int64_t side = 4200;
  Bytes source(side * side, 255);
  std::fill_n(source.begin(), source.size() / 255 * 2, 0);
  ThreadPool pool(2);
  EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), "17 million pixels", [&](const Engine& engine) {
    Bytes mean(1);
    Pooling({PoolingKind::global_average, DataType::u8, 1, 1, {side, side}}, engine).run({source, mean}, {}, &pool);
    return same_elements(mean, Bytes{253}, DataType::u8);
  }));
}

TEST(Pooling, ThreadsShareOneImageOfFewChannels) {
  const PoolingDesc desc{PoolingKind::global_average, DataType::s8, 1, 24, {300, 301}};
  const PoolingValues values{{1, -1}, {0.01F, 5}};
  EXPECT_TRUE(follows_the_formula(desc, values));
  EXPECT_TRUE(
      follows_the_formula({PoolingKind::global_average, DataType::u8, 3, 700, {20, 20}}, {{1, 127}, {0.1F, 99}}));
  BackwardExecutor executor(3);
  Bytes means(desc.channels);
  Pooling(desc).run({random_source(desc), means}, values, &executor);
  EXPECT_EQ(executor.tasks_run(), 3);
}

TEST(Pooling, ReportsItsShape) {
  const Pooling windowed({.batch = 2, .channels = 3, .input = {7, 9}, .window = {3, 2}, .stride = {2, 3}});
  EXPECT_EQ(windowed.output_shape(), (Dims{2, 3, 3, 3}));
  EXPECT_EQ(windowed.src_bytes(), 378);
  EXPECT_EQ(Pooling({.kind = PoolingKind::global_average, .channels = 3, .input = {7, 9}}).output_shape(),
            (Dims{1, 1, 1, 3}));
}

void add_window_axis(Chooser& choose, PoolingDesc& desc, std::int64_t input) {
  const std::int64_t dilation = std::min(choose.one_of<std::int64_t>({1, 1, 2, 3}), input);
  const std::int64_t window = choose.between(1, 4);
  // Padding within the window's reach, and taps no further apart than the image is wide, leave no window empty.
  const std::int64_t reach = (window - 1) * dilation;
  const std::int64_t begin = choose.between(0, reach);
  desc.window.push_back(window);
  desc.stride.push_back(choose.between(1, 4));
  desc.dilation.push_back(dilation);
  desc.padding.begin.push_back(begin);
  desc.padding.end.push_back(choose.between(std::max<std::int64_t>(reach + 1 - begin - input, 0), reach));
}

TEST(PoolingProperty, BackendsFollowTheFormulas) {
  EXPECT_TRUE(holds_for_all(400, [](Chooser& choose) {
    PoolingDesc desc{.kind = static_cast<PoolingKind>(choose.between(0, 4)),
                     .type = choose.one_of(byte_types),
                     .batch = choose.between(1, 2),
                     .channels = choose.between(1, choose.one_of({8, 70}))};
    if (choose.one_in(3)) desc.src_pixel_stride = desc.channels + choose.between(0, 40);
    if (choose.one_in(3)) desc.dst_pixel_stride = desc.channels + choose.between(0, 40);
    for (std::int64_t axis = 0, rank = choose.between(1, 3); axis < rank; ++axis) {
      desc.input.push_back(choose.between(1, 30 / rank / rank + 2));
      if (desc.kind != PoolingKind::global_average) add_window_axis(choose, desc, desc.input.back());
    }
    PoolingValues values;
    if (desc.kind == PoolingKind::global_average && choose.one_in(2)) desc.input[0] *= choose.between(2, 40);
    if (desc.kind >= PoolingKind::global_average) {
      Random random(choose.between(0, 1'000'000));
      for (Affine* side : {&values.src, &values.dst}) {
        *side = {random.one_of({1.0F, 0.5F, 1e-12F, random.real(0.1, 1), random.real(0.1, 1)}),
                 random_zero_point(desc.type, random)};
      }
    }
    return Trial{describe(desc, values), [=] { return follows_the_formula(desc, values); }};
  }));
}

}  // namespace
}  // namespace qkiln::testing
