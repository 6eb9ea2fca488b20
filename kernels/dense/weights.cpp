#include "kernels/dense/weights.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "kernels/dense/safe_steps.h"

namespace qkiln::kernels::dense {
namespace {

using isa::Operands;

/// Wider panels have too many unsafe pairs.
constexpr int listed_lanes = 8;
/// Words take as long as this many times the least number of byte steps.
constexpr double cost_of_words = 1.3;

/// A row of the filter is a run, so that output rows can share staged input rows. Rows too short to fill their steps
/// are joined into one run instead.
Layout regular_layout(const WeightMatrix& matrix, const isa::Target& target) {
  const Filter& filter = matrix.filter();
  const Operands operands = target.fused_dot ? Operands::bytes : Operands::words;
  const Index row_bytes = filter.window[2].kernel * filter.group_inputs * element_bytes(operands);
  const Index rows = filter.window[0].kernel * filter.window[1].kernel;
  const bool joined = row_bytes < 8;
  return {.operands = operands,
          .runs = joined ? 1 : rows,
          .run_bytes = joined ? rows * row_bytes : row_bytes,
          .panel_vectors = best_panel_vectors(target, operands, filter.group_outputs),
          .window_sums = target.fused_dot && !matrix.fits_in_bytes()};
}

/// Steps per four weights, in a sample of the panels.
double step_ratio(const WeightMatrix& matrix, Index mirror_offset) {
  const Filter& filter = matrix.filter();
  const Index lanes = std::min<Index>(listed_lanes, filter.group_outputs);
  const Index samples = std::min<Index>(filter.outputs() / lanes, std::max<Index>(8, 4096 / filter.depth()));
  std::size_t steps = 0;
  for (Index sample = 0; sample < samples; ++sample) {
    const Index first = sample * (filter.outputs() / samples);
    steps += find_safe_steps(matrix, {first, first + lanes}, listed_lanes, mirror_offset).offsets.size();
  }
  return static_cast<double>(steps) / static_cast<double>(samples * ceil_div(filter.depth(), Layout::step_bytes));
}

Layout choose_layout(const WeightMatrix& matrix, const isa::Target& target, std::vector<std::string>& declined) {
  if (target.fused_dot) return regular_layout(matrix, target);
  const Filter& filter = matrix.filter();
  const Index mirror_offset = round_up(filter.depth(), target.vector_bytes);
  // Staging a copy of a byte costs about as much as its products with six output channels.
  const double mirror_cost = 6 / static_cast<double>(round_up(filter.group_outputs, listed_lanes));
  const double plain = step_ratio(matrix, 0);
  const double mirrored = step_ratio(matrix, mirror_offset) + mirror_cost;
  if (std::min(plain, mirrored) > cost_of_words + mirror_cost) {
    declined.emplace_back("dense_bytes: too many pairs of these weights could saturate");
    return regular_layout(matrix, target);
  }
  return {.operands = Operands::bytes,
          .run_bytes = filter.depth(),
          .panel_vectors = listed_lanes / target.lanes(),
          .listed = true,
          .mirror_offset = mirrored < plain ? mirror_offset : 0};
}

Layout one_vector_of(Layout layout) {
  layout.panel_vectors = 1;
  layout.window_sums = false;
  return layout;
}

}  // namespace

int best_panel_vectors(const isa::Target& target, Operands operands, Index outputs) {
  // Per pixel and step, a core does as many loads as multiplies in a cycle; fewer loads still help a little.
  const auto cost = [&](Index vectors) {
    if (vectors == 0) return 0.0;
    const auto multiplies = static_cast<double>(vectors);
    const double loads = 1 + multiplies / tile_pixels(target, operands, static_cast<int>(vectors));
    return std::max(multiplies, loads) + loads / 4;
  };
  const Index total = ceil_div(outputs, target.lanes());
  const auto total_cost = [&](int vectors) {
    const Index panels = total / vectors;
    return static_cast<double>(panels) * cost(vectors) + cost(total % vectors);
  };
  int best = 1;
  // A tile of few pixels would stream weights faster than L2 delivers them.
  for (int vectors = 2; vectors <= std::min<Index>(total, 4) && tile_pixels(target, operands, vectors) >= 4;
       ++vectors) {
    if (total_cost(vectors) < total_cost(best)) best = vectors;
  }
  return best;
}

std::byte* Panels::start_panel(Index bytes) {
  starts_.push_back({.weights = std::ssize(data_), .steps = std::ssize(steps_)});
  data_.resize(data_.size() + bytes);
  return data_.data() + starts_.back().weights;
}

void Panels::append_regular(Index outputs, const std::function<std::span<const std::int16_t>(Index)>& row_of,
                            const std::function<int(Index)>& shift_of) {
  const int bytes = element_bytes(layout_.operands);
  const Index steps = layout_.steps_per_run();
  // The last step is moved back, and the weights in it forward.
  const Index whole_bytes = (steps - 1) * Layout::step_bytes;
  const Index overlap = whole_bytes - layout_.step_offset(steps - 1);
  for (Index first = 0; first < outputs; first += panel_channels()) {
    const Index channels = std::min<Index>(panel_channels(), outputs - first);
    const Index stride = round_up(channels, lanes_) * Layout::step_bytes;
    std::byte* const panel = start_panel((layout_.runs * steps + (layout_.window_sums ? 1 : 0)) * stride);
    for (Index channel = 0; channel < channels; ++channel) {
      std::byte* lane = panel + channel * Layout::step_bytes;
      const std::int32_t shift = layout_.window_sums ? shift_of(first + channel) : 0;
      if (layout_.window_sums) {
        std::memcpy(lane, &shift, sizeof shift);
        lane += stride;
      }
      auto weight = row_of(first + channel).begin();
      for (Index run = 0; run < layout_.runs; ++run, lane += steps * stride) {
        for (Index byte = 0; byte < layout_.run_bytes; byte += bytes) {
          const Index place = byte % Layout::step_bytes + (byte >= whole_bytes ? overlap : 0);
          store_weight(lane + byte / Layout::step_bytes * stride + place, *weight++ - shift, bytes);
        }
      }
    }
  }
}

void Panels::append_listed(std::span<const std::int8_t> weights, std::span<const std::int32_t> offsets) {
  std::memcpy(start_panel(std::ssize(weights)), weights.data(), weights.size());
  steps_.insert(steps_.end(), offsets.begin(), offsets.end());
  steps_.push_back(-1);
}

Weights::Weights(const WeightMatrix& matrix, const isa::Target& target, std::vector<std::string>& declined)
    : sums(matrix.sums()),
      panels(target, choose_layout(matrix, target, declined)),
      ones(target, one_vector_of(panels.layout())) {
  const Filter& filter = matrix.filter();
  const Layout& layout = panels.layout();
  for (Index group = 0; group < filter.outputs(); group += filter.group_outputs) {
    if (!layout.listed) {
      panels.append_regular(
          filter.group_outputs, [&](Index output) { return matrix.row(group + output); },
          [&](Index output) { return matrix.excess(group + output); });
      continue;
    }
    for (Index first = group; first < group + filter.group_outputs; first += listed_lanes) {
      const Range outputs{first, std::min(first + listed_lanes, group + filter.group_outputs)};
      const auto lanes = static_cast<int>(round_up(outputs.size(), target.lanes()));
      const SafeSteps steps = find_safe_steps(matrix, outputs, lanes, layout.mirror_offset);
      panels.append_listed(steps.weights, steps.offsets);
      std::copy_n(steps.missing.begin(), outputs.size(), sums.offsets.begin() + first);
    }
  }
  panels.shrink_to_fit();
  if (layout.window_sums) {
    const std::vector<std::int16_t> row(filter.depth(), 1);
    ones.append_regular(1, [&](Index /*output*/) { return std::span(row); });
  }
}

}  // namespace qkiln::kernels::dense
