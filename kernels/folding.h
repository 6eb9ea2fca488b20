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

#include <vector>

#include "kernels/composite.h"
#include "kernels/weight_reader.h"

namespace qkiln::kernels {

/// It refers to the plain weights, and holds no copy.
class FoldedWeights {
 public:
  /// How many times fill a vector, or 1 if that cannot pay.
  [[nodiscard]] static Index times_for(const Filter& plain, const isa::Target& target);

  FoldedWeights(const WeightReader& plain, Index times);
  FoldedWeights(const FoldedWeights&) = delete;
  FoldedWeights& operator=(const FoldedWeights&) = delete;

  [[nodiscard]] const WeightReader& reader() const { return reader_; }

 private:
  void copy_tap(Index output, Index tap, Range inputs, std::uint8_t* to) const;

  const WeightReader& plain_;
  std::vector<std::int32_t> zero_points_;
  WeightReader reader_;
};

/// The folded component, and the plain one.
[[nodiscard]] std::vector<Component> fold(const ConvolutionProblem& problem, Index times);

}  // namespace qkiln::kernels
