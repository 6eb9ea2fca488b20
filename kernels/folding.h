#pragma once

// With very few output channels, most lanes would be idle. Folding fills them with neighbouring pixels: so many outputs
// of a row become the channels of one, under a wider filter with a longer stride. Three taps, folded four times:
//
//     input       x0 x1 x2 x3 x4 x5
//     channel 0   w0 w1 w2  0  0  0
//     channel 1    0 w0 w1 w2  0  0         six taps for four outputs, in place of twelve
//     channel 2    0  0 w0 w1 w2  0
//     channel 3    0  0  0 w0 w1 w2
//
// Groups become zeros too. A depthwise filter of width 1 needs none: the pixels lie *abreast*, as further groups, which
// fills the last vector at any number of channels.
//
// The plain filter computes what is left of each row, and all of it if pixels have gaps.

#include <optional>
#include <vector>

#include "kernels/composite.h"
#include "kernels/weight_reader.h"

namespace qkiln::kernels {

class FoldedWeights {
 public:
  /// As many times as fill a vector, if that can pay.
  [[nodiscard]] static std::optional<FoldedWeights> of(const WeightsView& plain, const isa::Target& target);

  [[nodiscard]] Index times() const { return times_; }
  /// It points into this.
  [[nodiscard]] WeightsView view() const;

 private:
  FoldedWeights(const WeightsView& plain, Index times);

  Index times_;
  Filter filter_;
  Index batch_;
  DataType type_;
  std::vector<std::int32_t> zero_points_;
  std::vector<std::uint8_t> weights_;  ///< [output][tap][input].
};

/// The folded component, and the plain one.
[[nodiscard]] std::vector<Component> fold(const ConvolutionProblem& problem, Index times);

}  // namespace qkiln::kernels
