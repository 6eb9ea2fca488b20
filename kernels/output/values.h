#pragma once

#include <cstdint>

#include "base/aligned.h"
#include "isa/target.h"
#include "kernels/output/stage.h"
#include "kernels/packing.h"

namespace qkiln::kernels {

/// A convolution's values as the generated code reads them; see records.h.
class OutputValues final : public Prepared<QuantizationValues> {
 public:
  /// Each `stretch` consecutive channels start a new vector, and `order` holds for each whole vector of their bytes.
  /// The target and the sums must outlive this.
  OutputValues(const ConvolutionProblem& problem, const isa::Target& target, std::span<const ChannelSum> sums,
               Index stretch, LaneOrder order = LaneOrder::natural);

  [[nodiscard]] static const OutputValues& of(const ConvolutionCall& call) {
    return static_cast<const OutputValues&>(*call.values);
  }

  void fill(const QuantizationValues& values) override;

  /// For tiles that start at a vector of channels.
  [[nodiscard]] StageArguments arguments(const ConvolutionCall& call, Index vector) const {
    return {.channel_values = &channels_[vector * record_bytes_],
            .shared_values = shared_.data(),
            .sum = call.sum,
            .sum_bounds = call.sum_bounds};
  }
  /// The source's zero point, repeated for a pixel and for a row or a column of the filter.
  [[nodiscard]] const std::byte* padding() const { return padding_.data(); }
  /// As the kernels see it, with an s8 source made unsigned.
  [[nodiscard]] std::int32_t src_zero_point() const { return src_zero_point_; }

 private:
  template <class Body>
  void for_each_channel(const Body& body);
  void fill_bounds(const QuantizationValues& values);
  void fill_shared(const QuantizationValues& values, bool has_bounds);

  OutputSpec spec_;
  DataType src_type_;
  const isa::Target& target_;
  std::span<const ChannelSum> sums_;
  Index stretch_;
  Index packed_channels_;
  Index record_bytes_;
  Aligned<std::byte> channels_;
  Aligned<std::byte> shared_;
  Aligned<std::byte> padding_;
  std::int32_t src_zero_point_ = 0;
};

}  // namespace qkiln::kernels
