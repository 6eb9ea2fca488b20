#pragma once

#include "engine/operation.h"

namespace qkiln::engine {

/// A global average in two steps: exact sums, which threads can share by pixels, and then one rescale for each channel.
/// It takes images of any size, and pays where the second step is small beside the first.
class LargeAverage {
 public:
  [[nodiscard]] static bool suits(const kernels::PoolingProblem& problem);

  template <class Describe>
  LargeAverage(const Engine& engine, const Describe& describe, const kernels::PoolingProblem& problem)
      : problem_(problem),
        panel_channels_(even_block(problem.channels, kernels::ChannelSumProblem::most_channels, panel_unit)),
        sums_(engine, describe,
              kernels::ChannelSumProblem{.type = problem.type,
                                         .pixels = problem.window.taps(),
                                         .channels = std::min(panel_channels_, problem.channels),
                                         .pitch = problem.src_pitch}) {}

  [[nodiscard]] const kernels::ChannelSumKernel& kernel() const { return sums_.kernel(); }
  void run(const kernels::PoolingCall& call, const Workers& workers, bool is_empty) const;

 private:
  static constexpr Index panel_unit = cache_line;

  /// Some channels of one image.
  void average(const kernels::PoolingCall& call, Index image, Index panel, const Workers& workers) const;

  kernels::PoolingProblem problem_;
  Index panel_channels_;
  Operation<kernels::ChannelSumKernel> sums_;
};

}  // namespace qkiln::engine
