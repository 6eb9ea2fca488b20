#include "qkiln/elementwise.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/text.h"
#include "support/direct_run.h"
#include "support/elements.h"
#include "support/property.h"
#include "support/stage_values.h"

namespace qkiln::testing {
namespace {

using enum ElementwiseKind;

constexpr std::array all_kinds{table, scale_shift, add, subtract, multiply};

/// A problem with seeded operands and values, and a transcription of the formulas.
class ElementwiseCase {
 public:
  ElementwiseCase(const ElementwiseDesc& given, std::uint64_t seed) : desc(given), seed_(seed) {
    Random random(seed);
    const bool reads_b = desc.kind >= add;
    if (!reads_b) desc.b_shape = OperandShape::tensor;
    if (!reads_b || desc.b_shape == OperandShape::scalar || desc.b_shape == OperandShape::per_channel)
      desc.b_pixel_stride = 0;
    a = random_bytes(span_of(pixels(), desc.channels, desc.a_pixel_stride), seed);
    if (reads_b) b = random_bytes(index_in_b(pixels() - 1, desc.channels - 1) + 1, seed + 1);
    if (desc.kind == table) {
      table_ = random_bytes(256, seed + 2);
      return;
    }
    const auto side = [&](DataType type, float size) {
      return Affine{size * random.one_of({1.0F, 0.01F * static_cast<float>(random.between(50, 200))}),
                    random_zero_point(type, random)};
    };
    scalars_ = {side(desc.src_type, 1), side(desc.src_type, 1), side(desc.dst_type, desc.kind == multiply ? 128 : 2),
                random.one_in(2)};
    const auto list = [&](bool per_channel, double lowest, double highest, double unit) {
      std::vector<float> values(random.one_of<std::int64_t>({0, 1, per_channel ? desc.channels : 1}));
      for (float& value : values) value = static_cast<float>(std::round(random.real(lowest, highest) / unit) * unit);
      return values;
    };
    const double middle = lowest(desc.dst_type) + 128;
    min_ = list(!reads_b, middle - 200, middle - 40, 1);
    max_ = list(!reads_b, middle + 40, middle + 200, 1);
    if (reads_b) return;
    multipliers_ = list(true, -1.5, 1.5, random.one_of({0.25, 1e-6}));
    addends_ = list(true, -50, 50, 0.5);
    slopes_ = list(true, -1, 1, 0.01);
  }

  [[nodiscard]] std::string description() const {
    return qkiln::join({"kind ",     static_cast<int>(desc.kind),
                        " ",         desc.src_type,
                        " to ",      desc.dst_type,
                        " ",         desc.batch,
                        "x",         desc.pixels,
                        "x",         desc.channels,
                        " b_shape ", static_cast<int>(desc.b_shape),
                        " strides ", desc.a_pixel_stride,
                        ",",         desc.b_pixel_stride,
                        ",",         desc.dst_pixel_stride,
                        " seed ",    seed_});
  }

  [[nodiscard]] ElementwiseValues values() const {
    return {scalars_.a, scalars_.b, scalars_.dst, scalars_.fused_constant, table_, multipliers_, addends_,
            slopes_,    min_,       max_};
  }

  /// The formula, written over `output`.
  [[nodiscard]] Bytes reference(Bytes output) const {
    for (std::int64_t pixel = 0; pixel < pixels(); ++pixel) {
      for (std::int64_t channel = 0; channel < desc.channels; ++channel) {
        const double x = load(a, desc.src_type, index(desc.a_pixel_stride, pixel, channel));
        const double y = b.empty() ? 0 : load(b, desc.src_type, index_in_b(pixel, channel));
        const double result = formula(static_cast<float>(x), static_cast<float>(y), channel);
        store(output, desc.dst_type, index(desc.dst_pixel_stride, pixel, channel),
              std::clamp<double>(result, of(min_, channel, -999), of(max_, channel, 999)));
      }
    }
    return output;
  }

  [[nodiscard]] ::testing::AssertionResult follows_the_formula() const {
    const Bytes wanted = reference(Bytes(span_of(pixels(), desc.channels, desc.dst_pixel_stride), GuardedBuffer::junk));
    return check_each_isa(portable_and_tested_isas(), description(), [&](const Engine& engine) {
      const Elementwise plan(desc, engine);
      return check_kernel(engine, plan.kernel_name(), all_placements, [&](Placement placement) {
        const GuardedBuffer dst(wanted.size(), placement);
        run_as_placed(plan, ElementwiseBuffers{GuardedBuffer(a, placement), GuardedBuffer(b, placement), dst}, values(),
                      placement);
        return same_elements(dst.contents(), wanted, desc.dst_type);
      });
    });
  }

  ElementwiseDesc desc;
  Bytes a;
  Bytes b;

 private:
  static float of(const std::vector<float>& list, std::int64_t channel, float otherwise) {
    return list.empty() ? otherwise : list[channel % list.size()];
  }

  [[nodiscard]] std::int64_t pixels() const { return desc.batch * desc.pixels; }
  [[nodiscard]] std::int64_t index(std::int64_t stride, std::int64_t pixel, std::int64_t channel) const {
    return (pixel * std::max(stride, desc.channels)) + channel;
  }
  [[nodiscard]] std::int64_t index_in_b(std::int64_t pixel, std::int64_t channel) const {
    if (desc.b_shape == OperandShape::scalar) return 0;
    if (desc.b_shape == OperandShape::per_channel) return channel;
    return index(desc.b_pixel_stride, desc.b_shape == OperandShape::tensor ? pixel : pixel / desc.pixels, channel);
  }

  [[nodiscard]] double formula(float x, float y, std::int64_t channel) const {
    if (desc.kind == table) return load(table_, desc.dst_type, static_cast<int>(x) - lowest(desc.src_type));
    const auto a_zero = static_cast<float>(scalars_.a.zero_point);
    const auto b_zero = static_cast<float>(scalars_.b.zero_point);
    const auto dst_zero = static_cast<float>(scalars_.dst.zero_point);
    if (desc.kind == scale_shift) {
      const float v = ((x - a_zero) * of(multipliers_, channel, 1)) + of(addends_, channel, 0);
      return std::nearbyint(v < 0 ? v * of(slopes_, channel, 1) : v) + dst_zero;
    }
    if (desc.kind == multiply) {
      return std::nearbyint(((x - a_zero) * (y - b_zero) * (scalars_.a.scale * scalars_.b.scale / scalars_.dst.scale)) +
                            dst_zero);
    }
    const float ra = scalars_.a.scale / scalars_.dst.scale;
    const float rb = (desc.kind == add ? scalars_.b.scale : -scalars_.b.scale) / scalars_.dst.scale;
    const float k =
        dst_zero - (scalars_.fused_constant ? std::fma(ra, a_zero, rb * b_zero) : (ra * a_zero) + (rb * b_zero));
    return std::nearbyint(std::fma(x, ra, std::fma(y, rb, k)));
  }

  std::uint64_t seed_;
  AddValues scalars_{};
  Bytes table_;
  std::vector<float> multipliers_, addends_, slopes_, min_, max_;
};

TEST(Elementwise, EveryInputAndEveryPair) {
  std::uint64_t seed = 0;
  for (const ElementwiseKind kind : all_kinds) {
    for (int round = 0; round < 12; ++round) {
      ElementwiseCase problem({kind, byte_types[round % 2], byte_types[round / 2 % 2], 1, 256, 256}, ++seed);
      for (std::size_t i = 0; i < problem.a.size(); ++i) problem.a[i] = static_cast<std::uint8_t>(i >> 8);
      std::iota(problem.b.begin(), problem.b.end(), 0);
      ASSERT_TRUE(problem.follows_the_formula());
    }
  }
}

TEST(Elementwise, ProductsWithHugeRatiosSaturateUnlessTheyAreZero) {
  const Bytes a{0, 99, 100, 101, 255, 255};
  const Bytes b{255, 8, 255, 8, 255, 7};
  for (const float scale : {1000.0F, 40000.0F, 0x1p99F, -0x1p99F}) {
    const Bytes expected = scale > 0 ? Bytes{0, 0, 31, 255, 255, 31} : Bytes{255, 255, 31, 0, 0, 31};
    EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), qkiln::join({"scale ", scale}), [&](const Engine& engine) {
      Bytes products(a.size());
      Elementwise({.kind = multiply, .channels = std::ssize(a)}, engine)
          .run({a, b, products}, {.a = {scale, 100}, .b = {1, 7}, .dst = {1, 31}});
      return same_elements(products, expected, DataType::u8);
    }));
  }
}

TEST(Elementwise, EachKindSaturatesOnBothSidesOfTheEndOfS32) {
  constexpr std::int64_t pixels = 40;
  // In each pixel the first channel has the largest result that the values allow, and the second has the zero point.
  Bytes a(2 * pixels);
  for (std::size_t i = 0; i < a.size(); i += 2) a[i] = 255;
  for (int exponent = 28; exponent <= 33; ++exponent) {
    const float result = std::ldexp(1.01F, exponent);
    const auto expect_saturation = [&](ElementwiseKind kind, const ElementwiseValues& values) {
      const std::string what = qkiln::join({"kind ", static_cast<int>(kind), " at 2^", exponent});
      EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), what, [&](const Engine& engine) {
        Bytes found(a.size());
        Elementwise({.kind = kind, .pixels = pixels, .channels = 2}, engine)
            .run({a, kind == scale_shift ? ConstBuffer() : ConstBuffer(a), found}, values);
        return same_elements(found, a, DataType::u8);
      }));
    };
    expect_saturation(add, {.a = {result / 510, 0}, .b = {result / 510, 0}});
    expect_saturation(multiply, {.a = {result / 255 / 255, 0}});
    expect_saturation(scale_shift, {.multipliers = std::array{result / 255, 1.0F}});
    expect_saturation(scale_shift, {.addends = std::array{result, 0.0F}});
    expect_saturation(scale_shift, {.multipliers = std::array{-1.0F}, .slopes = std::array{-result / 255}});
  }
}

TEST(Elementwise, QuickKindsAndOperands) {
  std::uint64_t seed = 0;
  for (const ElementwiseKind kind : all_kinds) {
    for (int shape = 0; shape < 4; ++shape) {
      EXPECT_TRUE(ElementwiseCase({kind, byte_types[shape % 2], byte_types[shape / 2], 2, 7, shape % 2 == 0 ? 3 : 127,
                                   static_cast<OperandShape>(shape)},
                                  ++seed)
                      .follows_the_formula());
    }
  }
}

TEST(Elementwise, ValuesForThousandsOfChannels) {
  for (const ElementwiseKind kind : {scale_shift, add, multiply}) {
    for (const OperandShape shape :
         {OperandShape::scalar, OperandShape::per_channel, OperandShape::per_image_and_channel}) {
      // The gaps keep a scalar's rows from being joined.
      EXPECT_TRUE(
          ElementwiseCase({kind, DataType::u8, DataType::s8, 2, 3, 9001, shape, 9005}, 7).follows_the_formula());
    }
  }
}

TEST(Elementwise, WorksInPlace) {
  for (const ElementwiseKind kind : all_kinds) {
    const ElementwiseCase problem({kind, DataType::u8, DataType::s8, 2, 150, 21, OperandShape::per_channel}, 5);
    EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), problem.description(), [&](const Engine& engine) {
      const GuardedBuffer both(problem.a, Placement::at_start);
      run_as_placed(Elementwise(problem.desc, engine), ElementwiseBuffers{both, problem.b, both}, problem.values(),
                    Placement::at_start);
      return same_elements(both.contents(), problem.reference(problem.a), DataType::s8);
    }));
  }
}

TEST(ElementwiseProperty, BackendsFollowTheFormulas) {
  EXPECT_TRUE(holds_for_all(1000, [](Chooser& choose) {
    ElementwiseDesc desc{.kind = choose.one_of(all_kinds),
                         .src_type = choose.one_of(byte_types),
                         .dst_type = choose.one_of(byte_types),
                         .batch = choose.between(1, 3),
                         .channels = choose.between(1, choose.one_of({4, 70, 300, 5000})),
                         .b_shape = static_cast<OperandShape>(choose.between(0, 3))};
    desc.pixels = choose.between(1, choose.one_of({2, 2 + (6000 / static_cast<int>(desc.channels))}));
    if (choose.one_in(2)) {
      for (auto* stride : {&desc.a_pixel_stride, &desc.b_pixel_stride, &desc.dst_pixel_stride})
        *stride = choose_stride(choose, desc.channels);
    }
    const ElementwiseCase problem(desc, choose.between(0, 1'000'000));
    return Trial{problem.description(), [=] { return problem.follows_the_formula(); }};
  }));
}

}  // namespace
}  // namespace qkiln::testing
