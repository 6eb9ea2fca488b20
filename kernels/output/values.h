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
  /// Each `stretch` consecutive channels start a new vector, and `order` holds for each four vectors of them.
  /// If there is one stretch, what is left after those vectors may start `overlap` channels early.
  /// The target and the sums must outlive this. Weights that come with each call have none yet.
  OutputValues(const ConvolutionProblem& problem, const isa::Target& target, std::span<const ChannelSum> sums,
               Index stretch, LaneOrder order = LaneOrder::natural, Index overlap = 0);

  [[nodiscard]] static const OutputValues& of(const ConvolutionCall& call) {
    return static_cast<const OutputValues&>(*call.values);
  }

  void fill(const QuantizationValues& values) override;

  /// For tiles that start at a vector of channels.
  [[nodiscard]] StageArguments arguments(const ConvolutionCall& call, Index vector) const {
    return {.channel_values = &channels_[vector * record_bytes_],
            .shared_values = shared_.data(),
            .sum = call.sum,
            .sum_bounds = call.sum_bounds,
            .source = call.source};
  }
  [[nodiscard]] static Index record_bytes(const OutputSpec& spec, const isa::Target& target) {
    return ChannelFields::count(spec.rescale) * Index{target.vector_bytes};
  }
  /// For values that were made without sums: copies the records from a vector on, and puts these sums in them.
  void copy_with_sums(Index vector, std::span<const ChannelSum> sums, std::byte* records) const;

  /// Enough for a pixel, and for a row or a column of the filter.
  [[nodiscard]] static Index padding_bytes(const Filter& filter);
  /// The source's zero point, repeated so often.
  [[nodiscard]] static const std::byte* padding(const ConvolutionCall& call) {
    return call.padding != nullptr ? call.padding : of(call).padding_.data();
  }
  /// As the kernels see it, with an s8 source made unsigned.
  [[nodiscard]] static std::int32_t src_zero_point(const ConvolutionCall& call) {
    return of(call).src_zero_point_ + call.source.zero_point;
  }

 private:
  template <class Body>
  void for_each_channel(const Body& body);
  void fill_double_rounding(const QuantizationValues& values);
  void fill_bounds(const QuantizationValues& values);
  void fill_shared(const QuantizationValues& values, bool has_bounds);

  OutputSpec spec_;
  DataType src_type_;
  const isa::Target& target_;
  std::span<const ChannelSum> sums_;
  Index outputs_;
  Index depth_;
  Index stretch_;
  Index overlap_;
  Index packed_channels_;
  Index record_bytes_;
  Aligned<std::byte> channels_;
  Aligned<std::byte> shared_;
  Aligned<std::byte> padding_;
  std::int32_t src_zero_point_ = 0;
};

}  // namespace qkiln::kernels
