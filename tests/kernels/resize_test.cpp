// Every backend against portable. The conformance cases compare portable with ONNX's reference evaluator.

#include "qkiln/resize.h"

#include <gtest/gtest.h>

#include "base/text.h"
#include "support/direct_run.h"
#include "support/elements.h"
#include "support/property.h"
#include "support/stage_values.h"

namespace qkiln::testing {
namespace {

std::string describe(const ResizeDesc& desc) {
  return qkiln::join({"mode ", static_cast<int>(desc.mode), " coordinates ", static_cast<int>(desc.coordinates), " ",
                      desc.type, " ", desc.batch, "x", desc.input, "x", desc.channels, " to ", desc.output, " strides ",
                      desc.src_pixel_stride, ",", desc.dst_pixel_stride});
}

::testing::AssertionResult matches_portable(const ResizeDesc& desc, const ResizeValues& values = {}) {
  const Resize portable(desc, engine_for(Isa::portable));
  const Bytes source = random_bytes(portable.src_bytes(), desc.channels);
  Bytes wanted(portable.dst_bytes(), GuardedBuffer::junk);
  portable.run({source, wanted}, values);
  return always_writes<Resize>(describe(desc), desc, values, source, wanted, desc.type);
}

TEST(Resize, WorkedExamples) {
  const auto gives = [](ResizeMode mode, Coordinates coordinates, const Bytes& wanted,
                        const ResizeValues& values = {}) {
    const ResizeDesc desc{
        .mode = mode, .coordinates = coordinates, .channels = 1, .input = {3}, .output = {std::ssize(wanted)}};
    return always_writes<Resize>(describe(desc), desc, values, {0, 100, 200}, wanted, DataType::u8);
  };
  EXPECT_TRUE(gives(ResizeMode::linear, Coordinates::half_pixel, {0, 25, 75, 125, 175, 200}));
  EXPECT_TRUE(gives(ResizeMode::linear, Coordinates::align_corners, {7, 32, 57, 82, 107}, {{1, 0}, {2, 7}}));
  EXPECT_TRUE(gives(ResizeMode::floor, Coordinates::asymmetric, {0, 0, 100, 100, 200, 200}));
  EXPECT_TRUE(gives(ResizeMode::round_prefer_floor, Coordinates::align_corners, {0, 0, 100, 100, 200}));
  EXPECT_TRUE(gives(ResizeMode::round_prefer_ceil, Coordinates::align_corners, {0, 100, 100, 200, 200}));
}

TEST(Resize, QuickModesAndRanks) {
  for (const DataType type : byte_types) {
    for (const auto& [input, output] : {std::pair<Dims, Dims>{{5}, {9}}, {{2, 5}, {3, 3}}, {{2, 2, 2}, {3, 1, 3}}}) {
      const std::int64_t channels = type == DataType::u8 ? 5 : 275;
      EXPECT_TRUE(matches_portable({ResizeMode::ceil, Coordinates::half_pixel, type, 1, channels, input, output}));
      EXPECT_TRUE(matches_portable({ResizeMode::linear, Coordinates::half_pixel, type, 1, channels, input, output},
                                   {{0.3F, 9}, {0.4F, 20}}));
    }
  }
}

TEST(Resize, LongRowsAreCutIntoStretches) {
  for (const ResizeMode mode : {ResizeMode::floor, ResizeMode::linear}) {
    EXPECT_TRUE(matches_portable({mode, Coordinates::half_pixel, DataType::u8, 2, 3, {2, 70}, {3, 5000}}));
  }
}

TEST(Resize, SignalsStoredAsColumns) {
  for (const ResizeMode mode : {ResizeMode::floor, ResizeMode::linear}) {
    for (const auto& [input, output] : {std::pair<Dims, Dims>{{700, 1}, {1500, 1}},
                                        {{3, 9, 1}, {5, 4, 1}},
                                        {{9, 1, 1}, {20, 1, 1}},
                                        {{9, 1}, {4, 3}},
                                        {{1, 1}, {1, 1}}}) {
      const ResizeDesc desc{mode, Coordinates::half_pixel, DataType::u8, 2, 19, input, output};
      EXPECT_TRUE(mode == ResizeMode::linear ? matches_portable(desc, {{0.3F, 9}, {0.4F, 20}})
                                             : matches_portable(desc));
    }
  }
}

TEST(ResizeProperty, BackendsMatchPortable) {
  EXPECT_TRUE(holds_for_all(500, [](Chooser& choose) {
    ResizeDesc desc{.mode = choose.one_in(2) ? ResizeMode::linear : static_cast<ResizeMode>(choose.between(0, 3)),
                    .coordinates = static_cast<Coordinates>(choose.between(0, 5)),
                    .type = choose.one_of(byte_types),
                    .batch = choose.between(1, 2),
                    .channels = choose.between(1, choose.one_of({8, 70, 300}))};
    desc.src_pixel_stride = choose_stride(choose, desc.channels);
    desc.dst_pixel_stride = choose_stride(choose, desc.channels);
    const bool has_scales = choose.one_in(3);
    for (std::int64_t axis = 0, rank = choose.between(1, 3); axis < rank; ++axis) {
      for (Dims* sizes : {&desc.input, &desc.output}) sizes->push_back(choose.between(1, (24 / rank / rank) + 2));
      if (has_scales) desc.scales.push_back(static_cast<float>(choose.between(1, 40)) / 10);
    }
    ResizeValues values;
    Random random(choose.between(0, 1'000'000));
    for (Affine* side : {&values.src, &values.dst}) {
      if (desc.mode == ResizeMode::linear)
        *side = {random.one_of({1.0F, 1e-12F, random.real(0.5, 1), random.real(0.5, 1)}),
                 random_zero_point(desc.type, random)};
    }
    return Trial{describe(desc), [=] { return matches_portable(desc, values); }};
  }));
}

}  // namespace
}  // namespace qkiln::testing
