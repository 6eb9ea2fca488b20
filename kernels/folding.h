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
// Groups become zeros too. A depthwise filter with stride 1 needs none: the pixels can lie *abreast*, as further
// groups, and each tap reads as many neighbouring pixels at once. That fills whole vectors at any number of channels.
//
//     tap 0 reads    x0 x1 x2 x3        tap 1 reads    x1 x2 x3 x4        for outputs    y0 y1 y2 y3
//
// Those windows hardly overlap along a row, but still do down a column. So lines stand *upright* where they can: the
// three taps above then make a cell, which serves an output in each of three rows. The edges are then lines too.
//
// Under a pointwise filter, the whole tensor is one row. Neighbouring pixels are *joined* into one with more inputs, so
// the folded filter is pointwise too, and reads them in place. It saves on the output stage, and on steps that few
// inputs would not fill.
//
// A row of a transposed convolution is a filter with stride 1 over *spread* inputs, with zeros between them. The folded
// filter leaves out the taps that meet those, so its channels are the row's phases. Three taps and a stride of 2:
//
//     input       x0  0 x1
//     channel 0   w0    w2
//     channel 1    0    w1
//
// The plain filter computes what is left of each row, and all of it if pixels have gaps or the image is too low for an
// upright fold. Abreast, what is left includes the outputs whose windows reach into the padding at either end.

#include <vector>

#include "kernels/composite.h"
#include "kernels/weight_reader.h"

namespace qkiln::kernels {

struct Fold {
  enum class Kind { wider_filter, joined, abreast, upright };

  [[nodiscard]] bool joins_pixels() const { return kind == Kind::joined; }
  [[nodiscard]] bool is_upright() const { return kind == Kind::upright; }
  /// Pixels lie so in upright lines too.
  [[nodiscard]] bool is_abreast() const { return kind == Kind::abreast || is_upright(); }

  Index times = 1;
  Kind kind = Kind::wider_filter;
  Index spread = 1;       ///< From one input to the next. It divides `times`.
  Index first_input = 0;  ///< Its place in the first window. Only a padding that puts it there can be folded.
};

/// Those that may pay.
[[nodiscard]] std::vector<Fold> folds_of(const WeightsView& weights, const isa::Target& target);
/// Likewise for a filter over spread inputs.
[[nodiscard]] std::vector<Fold> folds_of(const Filter& plain, Index spread, const isa::Target& target);

/// For the whole layer, from the estimates of the plain filter alone and of the folded one.
[[nodiscard]] double total_cycles(const WeightReader& plain, Fold fold, double plain_cycles, double folded_cycles,
                                  const isa::Target& target);

/// The same weights, to be packed for the few columns at either end of an upright fold.
[[nodiscard]] WeightsView for_upright_edges(WeightsView plain);

/// It refers to the plain weights, and holds no copy.
class FoldedWeights {
 public:
  FoldedWeights(const WeightReader& plain, Fold fold);
  FoldedWeights(const FoldedWeights&) = delete;
  FoldedWeights& operator=(const FoldedWeights&) = delete;

  [[nodiscard]] const WeightReader& reader() const { return reader_; }

 private:
  void copy_tap(Index output, Index tap, Range inputs, std::uint8_t* to) const;

  const WeightReader& plain_;
  Fold fold_;
  std::vector<std::int32_t> zero_points_;
  WeightReader reader_;
};

/// The folded component, and then the plain ones.
[[nodiscard]] std::vector<Component> components_of(const ConvolutionProblem& problem, Fold fold);
/// Those, and last the whole problem, which runs in their place if it cannot stand upright.
[[nodiscard]] std::vector<Component> upright_components(const ConvolutionProblem& problem, Fold fold,
                                                        const isa::Target& target);

}  // namespace qkiln::kernels
