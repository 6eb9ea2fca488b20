// A prefetch changes no result, so these tests watch the streams themselves.

#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/aligned.h"
#include "engine/engine_state.h"
#include "kernels/lookahead/driver.h"
#include "kernels/lookahead/streams.h"
#include "plans.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

using kernels::ConvolutionProblem;
using kernels::Lookahead;

struct Turn {
  Range rows;
  std::optional<Lookahead> lookahead;
};

/// Its rows are the output's pixels, and it has two panels.
class Recorder final : public kernels::ConvolutionKernel {
 public:
  Recorder(const ConvolutionProblem& problem, Index lead, std::vector<Turn>& turns)
      : ConvolutionKernel("none", "recorder", {.rows = problem.output_pixels(), .panels = 2}),
        lead_(lead),
        turns_(turns) {}

  [[nodiscard]] Index scratch_bytes() const override { return 0; }
  [[nodiscard]] std::unique_ptr<Prepared<QuantizationValues>> make_values() const override { return nullptr; }
  [[nodiscard]] Index lead_rows() const override { return lead_; }
  void run(const kernels::ConvolutionCall& call, const Share& share) const override {
    turns_.push_back({share.rows, call.lookahead != nullptr ? std::optional(*call.lookahead) : std::nullopt});
  }

 private:
  Index lead_;
  std::vector<Turn>& turns_;
};

/// The tensors all start at address 0, so a stream's place is an offset.
std::vector<Turn> turns_of(const ConvolutionProblem& problem, Index lead, std::optional<Share> share = {}) {
  std::vector<Turn> turns;
  const auto kernel =
      with_lookahead(std::make_unique<Recorder>(problem, lead, turns), problem, target_of(Isa::avx2).target);
  kernel->run({}, share.value_or(Share{.rows = {0, problem.output_pixels()}, .panels = {0, 2}}));
  return turns;
}

bool looks_ahead(const std::vector<Turn>& turns) {
  return std::ranges::any_of(turns, [](const Turn& turn) { return turn.lookahead.has_value(); });
}

/// It has 16 MiB of source and half as many outputs.
Layer large_layer() {
  return {.group_inputs = 64, .group_outputs = 32, .kernel = {1, 3, 3}, .batch = 64, .image = {1, 64, 64}};
}

TEST(Lookahead, TurnsCoverTheShareAndAimAheadOfThemselves) {
  Layer layer = large_layer();
  layer.output.residual = kernels::ResidualRole::a;
  const ConvolutionProblem problem = problem_of(layer);
  constexpr Index lead = 100;
  constexpr Index reach = 64 + 1;
  const Index rows = problem.output_pixels();
  const std::vector<Turn> turns = turns_of(problem, lead, Share{.rows = {7, rows}, .panels = {0, 2}});
  ASSERT_GT(turns.size(), 2U);
  Index row = 7;
  for (const Turn& turn : std::span(turns).first(turns.size() - 1)) {
    ASSERT_EQ(turn.rows.begin, row);
    const auto [src, dst, residual] = turn.lookahead.value_or(Lookahead{}).streams;
    EXPECT_EQ(src.next, (row + lead + reach) * 64);
    EXPECT_EQ(src.units_per_output, 2 * Lookahead::units_per_byte);
    for (const Lookahead::Stream& stream : {dst, residual}) {
      EXPECT_EQ(stream.next, (row + lead) * 32);
      EXPECT_EQ(stream.units_per_output, Lookahead::units_per_byte);
    }
    row = turn.rows.end;
  }
  EXPECT_EQ(row, rows - lead);
  EXPECT_EQ(turns.back().rows.begin, row);
  EXPECT_EQ(turns.back().rows.end, rows);
  EXPECT_FALSE(turns.back().lookahead);
}

TEST(Lookahead, IsLeftOutWhereItWouldOnlyCost) {
  Layer small = large_layer();
  small.batch = 8;
  EXPECT_FALSE(looks_ahead(turns_of(problem_of(small), 1)));
  const ConvolutionProblem large = problem_of(large_layer());
  const Index rows = large.output_pixels();
  EXPECT_TRUE(looks_ahead(turns_of(large, 1)));
  EXPECT_FALSE(looks_ahead(turns_of(large, 0)));
  EXPECT_FALSE(looks_ahead(turns_of(large, rows / 2)));
  EXPECT_FALSE(looks_ahead(turns_of(large, 1, Share{.rows = {0, rows}, .panels = {1, 2}})));
}

TEST(Lookahead, FetchesNoTensorThatIsMostlySkipped) {
  const auto fetched = [](const ConvolutionProblem& problem) {
    const auto [src, dst, residual] = turns_of(problem, 1).front().lookahead.value_or(Lookahead{}).streams;
    return std::array{src.units_per_output > 0, dst.units_per_output > 0, residual.units_per_output > 0};
  };
  ConvolutionProblem slice = problem_of(large_layer());
  slice.dst_pitch *= 2;
  EXPECT_EQ(fetched(slice), (std::array{true, false, false}));
  const Layer strided{.group_inputs = 64, .group_outputs = 256, .stride = 2, .batch = 64, .image = {1, 64, 64}};
  EXPECT_EQ(fetched(problem_of(strided)), (std::array{false, true, false}));
}

TEST(Lookahead, DilatedDepthwiseFiltersFetchRowsBeyondTheCaches) {
  for (const NamedTarget& named : all_instruction_sets()) {
    for (const Index batch : {1, 64}) {
      const Layer layer{.groups = 64, .kernel = {1, 3, 3}, .dilation = 2, .batch = batch, .image = {1, 64, 64}};
      const auto offer = kernels::depthwise::choose_format(LayerWeights(layer).reader, named.target);
      EXPECT_EQ(make_plan(problem_of(layer), offer.format.value(), named.target).fetches_ahead, batch > 1)
          << named.name;
    }
  }
}

TEST(Lookahead, DepthwiseFiltersFetchEveryPlaneThatAStrideMakesNew) {
  using kernels::depthwise::RowsAhead;
  // The next line starts with row 9, and the plane changes fastest.
  for (const auto& [stride, rows] : {std::pair(1, RowsAhead{11}), {2, RowsAhead{11, 14, 10, 13}}}) {
    const Layer layer{.groups = 64, .kernel = {3, 3, 3}, .stride = stride, .image = {32, 56, 56}};
    for (const NamedTarget& named : all_instruction_sets()) {
      const auto offer = kernels::depthwise::choose_format(LayerWeights(layer).reader, named.target);
      EXPECT_EQ(make_plan(problem_of(layer), offer.format.value(), named.target).spec.bands.rows_ahead, rows)
          << named.name << ", stride " << stride;
    }
  }
}

TEST(Lookahead, LinesAlongTheColumnsFetchHoweverSmallTheImage) {
  const Layer layer{.groups = 64, .kernel = {1, 3, 3}, .image = {1, 32, 32}};
  for (const NamedTarget& named : all_instruction_sets()) {
    const LayerWeights weights(layer);
    kernels::WeightsView upright = weights.reader.view();
    upright.is_upright = true;
    const auto offer = kernels::depthwise::choose_format(kernels::WeightReader(upright), named.target);
    ASSERT_TRUE(offer.format.value().crosses_rows()) << named.name;
    EXPECT_TRUE(make_plan(problem_of(layer), offer.format.value(), named.target).fetches_ahead) << named.name;
  }
}

struct Pace {
  std::string kind;
  std::array<Index, 3> bytes;  ///< That each stream has moved by.
};

/// Runs the layer with streams that take 1, 2 and 3 bytes for each output.
Pace pace_of(const Layer& layer, const NamedTarget& target) {
  const engine::KernelFactory& factory = *detail::Access::state(engine_for(target)).factory;
  const ConvolutionProblem problem = problem_of(layer);
  const auto weights = factory.pack(LayerWeights(layer).reader.view());
  engine::PlanReport report;
  const auto kernel = factory.make(problem, *weights, report);
  const auto values = kernel->make_values();
  values->fill({.multipliers = std::array{1.0F}});
  const std::vector<std::byte> src(layer.batch * problem.filter.window.input_pixels() * problem.src_pitch);
  std::vector<std::byte> dst(problem.output_pixels() * problem.dst_pitch);
  Aligned<std::byte> scratch(kernel->scratch_bytes());
  Lookahead lookahead;
  for (Index number = 0; number < 3; ++number)
    lookahead.streams[number].units_per_output = (number + 1) * Lookahead::units_per_byte;
  kernel->run({.src = src.data(),
               .dst = dst.data(),
               .scratch = scratch.data(),
               .values = values.get(),
               .residual = dst.data(),
               .lookahead = &lookahead},
              {.rows = {0, kernel->work().rows}, .panels = {0, kernel->work().panels}});
  Pace pace{.kind = std::string(kernel->kind()), .bytes = {}};
  std::ranges::transform(lookahead.streams, pace.bytes.begin(), [](const Lookahead::Stream& stream) {
    return static_cast<Index>(stream.next) + stream.units_due / Lookahead::units_per_byte;
  });
  return pace;
}

void expect_pace_of_outputs(const Layer& layer, const NamedTarget& target) {
  const auto [kind, bytes] = pace_of(layer, target);
  SCOPED_TRACE(join({target.name, ", ", kind, ": ", to_string(layer)}));
  const auto is = [name = kind](std::string_view family) { return name.find(family) != std::string::npos; };
  const bool takes_none = is("cropped") && !is("depthwise") && !is("grouped");
  const Index outputs = takes_none ? 0 : problem_of(layer).output_pixels() * layer.groups * layer.group_outputs;
  EXPECT_GE(bytes[0], outputs);
  // A tail may overlap, and Winograd fills whole patches and vectors.
  EXPECT_LE(bytes[0], is("winograd") ? outputs * 4 : outputs * 4 / 3);
  EXPECT_EQ(bytes[1], 2 * bytes[0]);
  EXPECT_EQ(bytes[2], 3 * bytes[0]);
}

TEST(Lookahead, StreamsKeepPaceWithTheOutputs) {
  for (const NamedTarget& plain : tested_instruction_sets()) {
    for (Layer layer : varied_layers()) {
      if (layer.spread != Spread::full) continue;
      layer.output.residual = kernels::ResidualRole::a;
      for (const NamedTarget& target : {plain, preferring_direct(plain), avoiding_direct(plain)})
        expect_pace_of_outputs(layer, target);
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
