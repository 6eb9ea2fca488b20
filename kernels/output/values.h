#pragma once

#include <cstdint>
#include <vector>

#include "isa/base/aligned.h"
#include "isa/target.h"
#include "kernels/convolution.h"

namespace qkiln::kernels {

/// What a packer knows about each output channel's sum. Kernels read the source as unsigned, with padding at the zero
/// point, so the zero point's share of a sum is the same for every pixel and folds into the bias.
struct ChannelSums {
  explicit ChannelSums(Index channels) : weights(channels), offsets(channels) {}

  /// Both modulo 2^32.
  std::vector<std::uint32_t> weights;  ///< The sum of the weights, less their zero point.
  std::vector<std::uint32_t> offsets;  ///< What else the kernel's sum lacks.
};

/// A convolution's values as the generated code reads them; see layout.h.
class OutputValues final : public Prepared<QuantizationValues> {
 public:
  /// Each `run_channels` consecutive channels start a new vector. `sums` must outlive this.
  OutputValues(const ConvolutionProblem& problem, const isa::Target& target, const ChannelSums& sums,
               Index run_channels);

  void fill(const QuantizationValues& values) override;

  /// The record of a vector of channels.
  [[nodiscard]] const std::byte* channels(Index vector) const { return &channels_[vector * record_bytes_]; }
  [[nodiscard]] const std::byte* shared() const { return shared_.data(); }
  /// The source's zero point, repeated for a pixel, for a row of the filter and at least 256 times.
  [[nodiscard]] const std::byte* padding() const { return padding_.data(); }

 private:
  class Lane;

  void fill_channel(Lane& lane, const QuantizationValues& values, Index channel) const;
  void fill_shared(Lane& lane, const QuantizationValues& values) const;

  OutputSpec spec_;
  DataType src_type_;
  int lanes_;
  const ChannelSums& sums_;
  Index run_channels_;
  Index record_bytes_;
  Aligned<std::byte> channels_;
  Aligned<std::byte> shared_;
  Aligned<std::byte> padding_;
};

}  // namespace qkiln::kernels
