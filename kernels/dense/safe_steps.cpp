#include "kernels/dense/safe_steps.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "isa/dot_product.h"

namespace qkiln::kernels::dense {
namespace {

constexpr int depth = isa::dot_depth(isa::Operands::bytes);
constexpr int most_lanes = 8;

/// One source byte's weight in each lane.
using Column = std::array<std::int16_t, most_lanes>;

struct Step {
  bool mirrored = false;
  std::array<Column, depth> taken{};  ///< With the signs of the original weights.
  std::array<int, depth> left{};      ///< The size of what remains in each column.
};

int limit(int value, int least, int most) { return std::max(least, std::min(value, most)); }

/// Takes all that is safe from four columns, favouring the first of each pair.
Step take_step(std::span<const Column> columns, Index start, bool mirrored) {
  Step step{.mirrored = mirrored};
  for (int first = 0; first < depth; first += 2) {
    const int first_sign = mirrored && start % 2 != 0 ? -1 : 1;
    const int second_sign = mirrored ? -first_sign : 1;
    const Column& firsts = columns[start + first];
    const Column& seconds = columns[start + first + 1];
    for (int lane = 0; lane < most_lanes; ++lane) {
      const int a = limit(firsts[lane] * first_sign, INT8_MIN, INT8_MAX);
      const int b = limit(limit(seconds[lane] * second_sign, INT8_MIN, INT8_MAX), -isa::safe_pair_sum - a,
                          isa::safe_pair_sum - a);
      step.taken[first][lane] = static_cast<std::int16_t>(a * first_sign);
      step.taken[first + 1][lane] = static_cast<std::int16_t>(b * second_sign);
      step.left[first] += std::abs(firsts[lane] - a * first_sign);
      step.left[first + 1] += std::abs(seconds[lane] - b * second_sign);
    }
  }
  return step;
}

void append(SafeSteps& steps, const Step& step, Index start, int lanes, Index mirror_offset) {
  steps.offsets.push_back(static_cast<std::int32_t>(start + (step.mirrored ? mirror_offset : 0)));
  const std::size_t first = steps.weights.size();
  steps.weights.resize(first + lanes * depth);
  for (int byte = 0; byte < depth; ++byte) {
    const bool negated = step.mirrored && (start + byte) % 2 != 0;
    for (int lane = 0; lane < lanes; ++lane) {
      const int weight = step.taken[byte][lane];
      steps.weights[first + lane * depth + byte] = static_cast<std::int8_t>(negated ? -weight : weight);
      if (negated) steps.missing[lane] += UINT8_MAX * weight;
    }
  }
}

}  // namespace

SafeSteps find_safe_steps(const WeightMatrix& matrix, Range outputs, int lanes, Index mirror_offset) {
  ensure(lanes <= most_lanes, "a narrow panel");
  std::vector<Column> columns(std::max<Index>(matrix.filter().depth(), depth));
  for (Index lane = 0; lane < outputs.size(); ++lane) {
    auto column = columns.begin();
    for (const std::int16_t weight : matrix.row(outputs.begin + lane)) (*column++)[lane] = weight;
  }

  SafeSteps steps{.missing = std::vector<std::uint32_t>(lanes)};
  for (Index next = 0; next < std::ssize(columns);) {
    if (columns[next] == Column{} && !steps.offsets.empty()) {
      ++next;
      continue;
    }
    const Index start = std::min(next, std::ssize(columns) - depth);
    Step step = take_step(columns, start, false);
    if (mirror_offset != 0 && step.left != std::array<int, depth>{}) {
      const Step mirrored = take_step(columns, start, true);
      if (mirrored.left < step.left) step = mirrored;
    }
    append(steps, step, start, lanes, mirror_offset);
    for (int byte = 0; byte < depth; ++byte) {
      std::ranges::transform(columns[start + byte], step.taken[byte], columns[start + byte].begin(), std::minus());
    }
  }
  return steps;
}

}  // namespace qkiln::kernels::dense
