#include "qkiln/add.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "qkiln/thread_pool.h"
#include "support/backends.h"
#include "support/checks.h"
#include "support/elements.h"
#include "support/random.h"
#include "support/stage_values.h"

namespace qkiln::testing {
namespace {

constexpr AddValues ordinary{{0.031F, 100}, {0.047F, 17}, {0.062F, 60}};

struct AddCase {
  AddCase(const AddDesc& add_desc, const AddValues& add_values)
      : desc(add_desc), values(add_values), a(bytes(desc.a_pixel_stride)), b(bytes(desc.b_pixel_stride)) {
    Random random(a.size());
    random.fill(a);
    random.fill(b);
  }

  [[nodiscard]] std::int64_t index(std::int64_t pixel_stride, std::int64_t pixel, std::int64_t channel) const {
    return (pixel * std::max(pixel_stride, desc.channels)) + channel;
  }

  [[nodiscard]] std::size_t bytes(std::int64_t pixel_stride) const {
    return index(pixel_stride, desc.pixels - 1, desc.channels);
  }

  [[nodiscard]] std::string description() const {
    std::ostringstream text;
    text << to_string(desc.type) << " pixels=" << desc.pixels << " channels=" << desc.channels
         << " pixel_strides=" << desc.a_pixel_stride << ',' << desc.b_pixel_stride << ',' << desc.dst_pixel_stride
         << " a,b,dst=" << std::hexfloat;
    for (const Affine& side : {values.a, values.b, values.dst})
      text << '(' << side.scale << ',' << side.zero_point << ')';
    text << (values.fused_constant ? " fused_constant" : "");
    return text.str();
  }

  /// The formula, written over `output`.
  [[nodiscard]] Bytes reference(Bytes output) const {
    const float ra = values.a.scale / values.dst.scale;
    const float rb = values.b.scale / values.dst.scale;
    const auto a_zero = static_cast<float>(values.a.zero_point);
    const float b_term = rb * static_cast<float>(values.b.zero_point);
    const float k = static_cast<float>(values.dst.zero_point) -
                    (values.fused_constant ? std::fma(ra, a_zero, b_term) : (ra * a_zero) + b_term);
    for (std::int64_t pixel = 0; pixel < desc.pixels; ++pixel) {
      for (std::int64_t channel = 0; channel < desc.channels; ++channel) {
        const auto x = static_cast<float>(load(a, desc.type, index(desc.a_pixel_stride, pixel, channel)));
        const auto y = static_cast<float>(load(b, desc.type, index(desc.b_pixel_stride, pixel, channel)));
        store(output, desc.type, index(desc.dst_pixel_stride, pixel, channel),
              std::nearbyint(std::fma(x, ra, std::fma(y, rb, k))));
      }
    }
    return output;
  }

  [[nodiscard]] ::testing::AssertionResult follows_the_formula(std::span<const Placement> placements = all_placements,
                                                               Executor* executor = nullptr) const {
    const Bytes wanted = reference(Bytes(bytes(desc.dst_pixel_stride), GuardedBuffer::junk));
    return check_each_isa(portable_and_tested_isas(), description(), [&](const Engine& engine) {
      const Add add(desc, engine);
      return check_kernel(engine, add.kernel_name(), placements, [&](Placement placement) {
        const GuardedBuffer dst(wanted.size(), placement);
        add.run({GuardedBuffer(a, placement), GuardedBuffer(b, placement), dst}, values, executor);
        return same_elements(dst.contents(), wanted, desc.type);
      });
    });
  }

  AddDesc desc;
  AddValues values;
  Bytes a;
  Bytes b;
};

::testing::AssertionResult all_pairs_follow_the_formula(DataType type, const AddValues& values) {
  AddCase problem({.type = type, .pixels = 256, .channels = 256}, values);
  for (std::size_t i = 0; i < problem.a.size(); ++i) {
    problem.a[i] = static_cast<std::uint8_t>(i);
    problem.b[i] = static_cast<std::uint8_t>(i >> 8);
  }
  return problem.follows_the_formula(std::span(all_placements).first(1));
}

TEST(Add, AllPairsAtScalesOfVeryDifferentMagnitude) {
  Random random(1);
  for (const int a_exponent : {-140, -60, -30, -24, -17, -8, -1, 0, 3, 30}) {
    for (const int b_exponent : {-140, -60, -25, -9, -1, 0, 30}) {
      const DataType type = random.one_of(byte_types);
      const auto side = [&](int exponent) {
        return Affine{std::ldexp(random.one_of({1.0F, random.real(1, 2)}), exponent), random_zero_point(type, random)};
      };
      ASSERT_TRUE(all_pairs_follow_the_formula(type, {side(a_exponent), side(b_exponent), side(0)}));
    }
  }
}

TEST(Add, RoundsEachFusedStepOnce) {
  // 3, 5, 7 or 11 times one of these lies midway between a half-integer and the next float. The other operand is too
  // small for f64 to keep, yet decides that tie, so emulating the fused operation in f64 alone goes wrong.
  for (const float ratio : {0x1.aaaaacp-1F, 0x1.0eaaaap+5F, 0x1.44ccccp+4F, 0x1.cb6db8p+3F, 0x1.245d18p+3F}) {
    EXPECT_TRUE(all_pairs_follow_the_formula(DataType::s8, {{ratio, 0}, {0x1p-80F, 0}, {1, 0}}));
    EXPECT_TRUE(all_pairs_follow_the_formula(DataType::s8, {{0x1p-80F, 1}, {ratio, 0}, {1, 0}}));
  }
}

TEST(Add, AllPairsAtDecimalScales) {
  // These put many sums next to a tie, where an estimate without fused steps may fall on the wrong side.
  Random random(1);
  for (int round = 0; round < 24; ++round) {
    const DataType type = random.one_of(byte_types);
    const auto side = [&](float unit) {
      return Affine{unit * static_cast<float>(random.between(1, 9)), random_zero_point(type, random)};
    };
    ASSERT_TRUE(all_pairs_follow_the_formula(type, {side(0.01F), side(0.01F), side(0.02F)}));
  }
}

TEST(Add, TheConstantIsFusedOnRequest) {
  // Decimal scales put many sums next to a tie, where the constant's last bit decides.
  AddCase problem({DataType::u8, 100, 100}, {{0.01F, 133}, {0.01F, 120}, {0.1F, 128}});
  const Bytes unfused = problem.reference(problem.a);
  EXPECT_TRUE(problem.follows_the_formula());
  problem.values.fused_constant = true;
  EXPECT_TRUE(problem.follows_the_formula());
  EXPECT_NE(problem.reference(problem.a), unfused);
}

TEST(Add, EveryTail) {
  for (const DataType type : byte_types) {
    for (int n = 1; n <= 130; ++n) {
      ASSERT_TRUE(AddCase({type, 1, n}, ordinary).follows_the_formula());
      ASSERT_TRUE(AddCase({type, 3, n, n + (n % 3), n + (n % 5), n + (n % 2)}, ordinary).follows_the_formula());
    }
  }
}

TEST(Add, QuickTypesAndTails) {
  for (const DataType type : byte_types) {
    EXPECT_TRUE(AddCase({type, 50, 83}, ordinary).follows_the_formula());
    EXPECT_TRUE(AddCase({type, 9, 21, 22, 0, 40}, {{0.5F, 1}, {1e9F, 2}, {1, 3}}).follows_the_formula());
  }
}

TEST(Add, ThreadsDoNotChangeTheBits) {
  ThreadPool pool(3);
  EXPECT_TRUE(AddCase({DataType::u8, 12545, 67}, ordinary).follows_the_formula(all_placements, &pool));
  EXPECT_TRUE(AddCase({DataType::s8, 12545, 67, 70, 0, 68}, ordinary).follows_the_formula(all_placements, &pool));
}

TEST(Add, WorksInPlaceAndInParts) {
  for (const std::int64_t stride : {0, 90}) {
    const AddCase problem({DataType::u8, 301, 83, stride, stride, stride}, ordinary);
    for (const bool over_a : {true, false}) {
      const Bytes wanted = problem.reference(over_a ? problem.a : problem.b);
      EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), problem.description(), [&](const Engine& engine) {
        const GuardedBuffer a(problem.a, Placement::at_end);
        const GuardedBuffer b(problem.b, Placement::at_end);
        const GuardedBuffer& dst = over_a ? a : b;
        const Add add(problem.desc, engine);
        for (int index = 0; index < 7; ++index) add.run_part({a, b, dst}, ordinary, {index, 7});
        return same_elements(dst.contents(), wanted, DataType::u8);
      }));
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
