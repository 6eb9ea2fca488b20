#include "qkiln/dynamic_quantizer.h"

#include <gtest/gtest.h>

#include <cmath>

#include "support/backends.h"
#include "support/checks.h"
#include "support/executors.h"
#include "support/random.h"

namespace qkiln::testing {
namespace {

struct Stored {
  Bytes bytes;
  std::vector<std::pair<float, int>> affines;

  bool operator==(const Stored&) const = default;
};

Stored quantize(const DynamicQuantizerDesc& desc, const std::vector<float>& values, const Engine& engine,
                Placement placement = Placement::at_end, Executor* executor = nullptr, int parts = 0) {
  const DynamicQuantizer quantizer(desc, engine);
  const GuardedBuffer src(values, placement);
  const GuardedBuffer dst((desc.rows - 1) * std::max(desc.dst_row_stride, desc.columns) + desc.columns, placement);
  std::vector<Affine> affines(desc.granularity == Granularity::per_row ? desc.rows : 1);
  if (parts == 0) quantizer.run({src, dst, affines}, executor);
  for (int part = 0; part < parts; ++part) quantizer.run_part({src, dst, affines}, {part, parts});
  Stored stored{dst.contents(), {}};
  for (const Affine affine : affines) stored.affines.emplace_back(affine.scale, affine.zero_point);
  return stored;
}

void expect_stored(const std::vector<float>& values, const Bytes& bytes, float scale, int zero_point) {
  for (const Isa isa : portable_and_tested_isas()) {
    EXPECT_EQ(quantize({.columns = std::ssize(values)}, values, engine_for(isa)),
              (Stored{bytes, {{scale, zero_point}}}))
        << to_string(isa);
  }
}

TEST(DynamicQuantizer, GivesTheWorkedValues) {
  expect_stored({0, 255, 0.5F, 1.5F, 2.5F}, {0, 255, 0, 2, 2}, 1, 0);
  expect_stored({-510, -1, -3}, {0, 255, 253}, 2, 255);
  expect_stored({-10, 117.5F, 0}, {0, 255, 20}, 0.5F, 20);
  expect_stored({51, 127.5F}, {102, 255}, 0.5F, 0);
}

TEST(DynamicQuantizer, TakesSilenceAndNaN) {
  expect_stored(std::vector<float>(37), Bytes(37), 1, 0);
  expect_stored({NAN, -10, NAN, 117.5F}, {20, 0, 20, 255}, 0.5F, 20);
  expect_stored({1, INFINITY, -2}, {0, 0, 0}, INFINITY, 0);
}

TEST(DynamicQuantizer, GivesEachRowItsOwnRange) {
  for (const Isa isa : portable_and_tested_isas()) {
    const DynamicQuantizerDesc desc{2, 2, Granularity::per_row, 3, 3};
    EXPECT_EQ(quantize(desc, {255, 1, 9999, -510, 0}, engine_for(isa)),
              (Stored{{255, 1, GuardedBuffer::junk, 0, 255}, {{1.0F, 0}, {2.0F, 255}}}));
  }
}

TEST(DynamicQuantizer, MatchesPortableAtEverySizeAndOnThreads) {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const std::int64_t columns = trial < 280 ? trial / 2 + 1 : random.between(20'000, 90'000);
    const DynamicQuantizerDesc desc{.rows = random.between(1, 5),
                                    .columns = columns,
                                    .granularity = random.one_of({Granularity::per_tensor, Granularity::per_row}),
                                    .src_row_stride = columns + random.one_of({0, 3}),
                                    .dst_row_stride = columns + random.one_of({0, 5})};
    const float unit = random.one_of({1.0F, 0.25F, 1e-41F, 1e30F, 0.0371F});
    std::vector<float> values((desc.rows - 1) * desc.src_row_stride + columns);
    for (float& value : values)
      value = unit * (trial % 2 == 0 ? random.bell(9) : static_cast<float>(random.between(-255, 255)));
    const Stored wanted = quantize(desc, values, engine_for(Isa::portable));
    for (const Isa isa : tested_isas()) {
      BackwardExecutor executor(4);
      const Engine& engine = engine_for(isa);
      ASSERT_TRUE(quantize(desc, values, engine, Placement::at_start) == wanted &&
                  quantize(desc, values, engine, Placement::at_end, &executor) == wanted &&
                  quantize(desc, values, engine, Placement::misaligned, nullptr, 3) == wanted)
          << to_string(isa) << ", trial " << trial;
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
