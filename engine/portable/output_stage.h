#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/convolution.h"

namespace qkiln::engine::portable {

/// A convolution's values, and the formulas that turn a sum into an output, one element at a time.
class OutputStage final : public Prepared<QuantizationValues> {
 public:
  OutputStage(const kernels::OutputSpec& spec, Index channels) : spec_(spec), channels_(channels) {}

  void fill(const QuantizationValues& values) override;

  [[nodiscard]] std::int32_t src_zero_point() const { return src_zero_point_; }
  /// `products` is their sum modulo 2^32, without the bias. `src_scale` is for `Rescale::dynamic`.
  void store(std::uint32_t products, Index channel, float src_scale, std::byte* address) const;

 private:
  struct Channel {
    std::int32_t bias = 0;
    float multiplier = 0;
    float float_bias = 0;
    DoubleRounding double_rounding{};
    ShiftMultiplyShift shift_multiply_shift{};
    float min = 0;
    float max = 0;
  };

  [[nodiscard]] float activate(float value, const Channel& channel) const;
  [[nodiscard]] std::int64_t activate(std::int64_t rescaled, const Channel& channel) const;

  kernels::OutputSpec spec_;
  std::vector<Channel> channels_;
  std::int32_t src_zero_point_ = 0;
  std::int32_t dst_zero_point_ = 0;
  float leaky_slope_ = 0;
  ShiftMultiplyShift leaky_rescale_{};
  std::array<std::uint8_t, 256> table_{};
};

}  // namespace qkiln::engine::portable
