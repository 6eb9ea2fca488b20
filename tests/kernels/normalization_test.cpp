#include "qkiln/normalization.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "support/direct_run.h"
#include "support/elements.h"
#include "support/property.h"

namespace qkiln::testing {
namespace {

using enum NormalizationKind;

constexpr std::array dst_types{DataType::u8, DataType::s8, DataType::f32};

std::string describe(const NormalizationDesc& desc, float scale) {
  return qkiln::join({desc.kind == softmax ? "softmax " : "layer_norm ", desc.src_type, " to ", desc.dst_type, " ",
                      desc.pixels, "x", desc.channels, " strides ", desc.src_pixel_stride, ",", desc.dst_pixel_stride,
                      " scale ", scale});
}

/// The operator on one pixel of real values, in f64.
std::vector<double> exact(NormalizationKind kind, std::vector<double> pixel, const NormalizationValues& values) {
  const auto sum = [&] { return std::accumulate(pixel.begin(), pixel.end(), 0.0); };
  const auto count = static_cast<double>(pixel.size());
  const double centre = kind == softmax ? std::ranges::max(pixel) : sum() / count;
  for (double& value : pixel) value = kind == softmax ? std::exp(value - centre) : value - centre;
  const double divisor =
      kind == softmax
          ? sum()
          : std::sqrt((std::inner_product(pixel.begin(), pixel.end(), pixel.begin(), 0.0) / count) + values.epsilon);
  for (std::size_t i = 0; i < pixel.size(); ++i) {
    pixel[i] = (pixel[i] / divisor * (values.gains.empty() ? 1 : values.gains[i])) +
               (values.biases.empty() ? 0 : values.biases[i]);
  }
  return pixel;
}

::testing::AssertionResult is_near_exact(const NormalizationDesc& desc, const NormalizationValues& values,
                                         const Bytes& source, const Bytes& output) {
  for (std::int64_t pixel = 0; pixel < desc.pixels; ++pixel) {
    std::vector<double> reals(desc.channels);
    const auto start_with = [&](std::int64_t stride) { return pixel * (stride != 0 ? stride : desc.channels); };
    for (std::int64_t i = 0; i < desc.channels; ++i) {
      reals[i] = load(source, desc.src_type, start_with(desc.src_pixel_stride) + i) * values.src.scale;
    }
    reals = exact(desc.kind, reals, values);
    for (std::int64_t i = 0; i < desc.channels; ++i) {
      const double found = load(output, desc.dst_type, start_with(desc.dst_pixel_stride) + i);
      const bool is_real = desc.dst_type == DataType::f32;
      const double wanted = is_real ? reals[i]
                                    : std::clamp<double>((reals[i] / values.dst.scale) + values.dst.zero_point,
                                                         lowest(desc.dst_type), highest(desc.dst_type));
      const double rounding = desc.kind == softmax ? (wanted * 3e-5) + 1e-30 : (std::abs(wanted) + 1) * 1e-5;
      const double slack = is_real ? rounding : 0.51;
      if (!(std::abs(found - wanted) <= slack))
        return ::testing::AssertionFailure()
               << "pixel " << pixel << ", channel " << i << " is " << found << ", not " << wanted;
    }
  }
  return ::testing::AssertionSuccess();
}

/// Portable is near the exact operator, and every backend gives its bits.
::testing::AssertionResult is_right(const NormalizationDesc& desc, float scale, Bytes source = {}) {
  if (source.empty()) source = random_bytes(span_of(desc.pixels, desc.channels, desc.src_pixel_stride), desc.channels);
  Random random(desc.channels);
  NormalizationValues values{.src = {scale, 3}};
  if (desc.dst_type != DataType::f32)
    values.dst =
        desc.kind == softmax ? Affine{0x1p-8F, lowest(desc.dst_type)} : Affine{0.03F, lowest(desc.dst_type) + 120};
  const auto list = [&] {
    std::vector<float> numbers(desc.kind == layer_norm && !random.one_in(4) ? desc.channels : 0);
    for (float& number : numbers) number = random.real(-2, 2);
    return std::make_unique<GuardedBuffer>(numbers, Placement::at_end);
  };
  const auto as_floats = [](const GuardedBuffer& bytes) {
    return std::span(reinterpret_cast<const float*>(bytes.data()), bytes.size() / sizeof(float));
  };
  const auto gains = list();
  const auto biases = list();
  values.gains = as_floats(*gains);
  values.biases = as_floats(*biases);

  Bytes wanted(span_of(desc.pixels, desc.channels, desc.dst_pixel_stride) * size_of(desc.dst_type),
               GuardedBuffer::junk);
  Normalization(desc, engine_for(Isa::portable)).run({source, wanted}, values);
  if (auto near = is_near_exact(desc, values, source, wanted); !near) return near << " in " << describe(desc, scale);
  return always_writes<Normalization>(describe(desc, scale), desc, values, source, wanted, desc.dst_type);
}

TEST(Normalization, QuickKindsAndTypes) {
  for (const NormalizationKind kind : {softmax, layer_norm}) {
    for (int turn = 0; turn < 6; ++turn) {
      for (const int channels : {3, 21, 127})
        EXPECT_TRUE(is_right({kind, byte_types[turn % 2], dst_types[turn % 3], 3, channels}, 0.05F));
    }
  }
}

TEST(Normalization, EveryChannelTail) {
  for (const NormalizationKind kind : {softmax, layer_norm}) {
    for (int channels = 1; channels <= 130; ++channels) {
      for (const DataType type : byte_types) {
        ASSERT_TRUE(is_right({kind, type, dst_types[channels % 3], channels % 5 == 0 ? 67 : 2, channels}, 0.05F));
      }
    }
  }
}

TEST(Normalization, SoftmaxKeepsItsPowersOrRaisesThemAgain) {
  for (const int channels : {2047, 4096, 8191, 8192, 8193})
    EXPECT_TRUE(is_right({softmax, DataType::u8, DataType::f32, 3, channels}, 0.05F));
}

TEST(Normalization, EveryPairOfValues) {
  Bytes pairs;
  for (int pair = 0; pair < 65536; ++pair)
    pairs.insert(pairs.end(), {static_cast<std::uint8_t>(pair), static_cast<std::uint8_t>(pair >> 8)});
  for (const NormalizationKind kind : {softmax, layer_norm}) {
    for (const DataType type : byte_types) EXPECT_TRUE(is_right({kind, type, type, 65536, 2}, 0.04F, pairs));
  }
}

TEST(Normalization, SumsOfLongPixelsDoNotOverflow) {
  constexpr std::int64_t channels = 100'001;
  Bytes highest_but_one(channels, 255);
  highest_but_one[70'000] = 0;
  for (const NormalizationKind kind : {softmax, layer_norm}) {
    EXPECT_TRUE(is_right({kind, DataType::u8, DataType::f32, 1, channels}, 0.01F, highest_but_one));
    EXPECT_TRUE(is_right({kind, DataType::s8, DataType::f32, 2, channels}, 0.02F));
  }
}

TEST(Normalization, EqualValuesWithoutEpsilonGiveTheBiases) {
  const std::array biases{1.0F, -2.0F, 3.0F};
  EXPECT_TRUE(always_writes<Normalization>("no variance", NormalizationDesc{.kind = layer_norm, .channels = 3},
                                           NormalizationValues{.dst = {1, 10}, .epsilon = 0, .biases = biases},
                                           {7, 7, 7}, {11, 8, 13}, DataType::u8));
}

TEST(Normalization, WorksInPlace) {
  for (const NormalizationKind kind : {softmax, layer_norm}) {
    const NormalizationValues values{.src = {0.02F, 0}, .dst = {0.01F, 100}};
    EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), "in place", [&](const Engine& engine) {
      const Normalization plan({.kind = kind, .pixels = 40, .channels = 37}, engine);
      Bytes both = random_bytes(40 * 37, 1);
      Bytes apart(both.size());
      plan.run({both, apart}, values);
      plan.run({both, both}, values);
      return same_elements(both, apart, DataType::u8);
    }));
  }
}

TEST(NormalizationProperty, BackendsMatchPortableWhichIsNearExact) {
  EXPECT_TRUE(holds_for_all(500, [](Chooser& choose) {
    NormalizationDesc desc{.kind = choose.one_of({softmax, layer_norm}),
                           .src_type = choose.one_of(byte_types),
                           .dst_type = choose.one_of(dst_types),
                           .pixels = choose.between(1, choose.one_of({3, 40})),
                           .channels = choose.between(1, choose.one_of({8, 140, 700}))};
    desc.src_pixel_stride = choose_stride(choose, desc.channels);
    desc.dst_pixel_stride = choose_stride(choose, desc.channels);
    const float scale = choose.one_of({0.05F, 0.001F, 0.3F, 1e-20F, 1000.0F});
    return Trial{describe(desc, scale), [=] { return is_right(desc, scale); }};
  }));
}

}  // namespace
}  // namespace qkiln::testing
