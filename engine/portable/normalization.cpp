#include <algorithm>

#include "base/lists.h"
#include "engine/portable/elements.h"
#include "engine/portable/factory.h"

namespace qkiln::engine::portable {
namespace {

using kernels::PixelFactors;

/// A row of the work is a pixel.
class PlainNormalization final : public kernels::NormalizationKernel {
 public:
  explicit PlainNormalization(const kernels::NormalizationProblem& problem)
      : Kernel(backend_name, "normalization", plain_work(problem.pixels, 3 * real(problem.channels))),
        problem_(problem) {}

  void run(const kernels::NormalizationCall& call, const Share& share) const override {
    for (Index pixel = share.rows.begin; pixel < share.rows.end; ++pixel) {
      const std::span src(call.src + pixel * problem_.src_pixel_stride, problem_.channels);
      std::byte* const dst = call.dst + pixel * problem_.dst_pixel_stride * size_of(problem_.dst_type);
      problem_.kind == NormalizationKind::softmax ? softmax(call, src, dst) : layer_norm(call, src, dst);
    }
  }

 private:
  using Pixel = std::span<const std::byte>;

  [[nodiscard]] std::int32_t value_of(const std::byte& stored) const {
    return load_integer(problem_.src_type, &stored);
  }

  void softmax(const kernels::NormalizationCall& call, Pixel src, std::byte* dst) const {
    std::int32_t largest = INT32_MIN;
    for (const std::byte& stored : src) largest = std::max(largest, value_of(stored));
    const auto power = [&](const std::byte& stored) {
      return power_of_two(static_cast<float>(value_of(stored) - largest) * call.rate);
    };
    std::int64_t sum = 0;
    for (const std::byte& stored : src) sum += round_even(power(stored) * kernels::softmax_unit);
    const float factor = PixelFactors::of_softmax(largest, sum).factor;
    for (Index channel = 0; channel < problem_.channels; ++channel)
      store(call, dst, channel, power(src[channel]) * factor);
  }

  void layer_norm(const kernels::NormalizationCall& call, Pixel src, std::byte* dst) const {
    std::int64_t sum = 0;
    std::int64_t squares = 0;
    for (const std::byte& stored : src) {
      sum += value_of(stored);
      squares += value_of(stored) * value_of(stored);
    }
    const auto [mean, factor] = PixelFactors::of_layer_norm(problem_.channels, sum, squares, call.values);
    for (Index channel = 0; channel < problem_.channels; ++channel) {
      float value =
          (static_cast<float>(value_of(src[channel])) - mean) * factor * for_channel(call.values.gains, channel, 1.0F);
      if (!call.values.biases.empty()) value += call.values.biases[channel];
      store(call, dst, channel, value);
    }
  }

  void store(const kernels::NormalizationCall& call, std::byte* dst, Index channel, float value) const {
    std::byte* const address = dst + channel * size_of(problem_.dst_type);
    problem_.dst_type == DataType::f32
        ? store_float(problem_.dst_type, address, value)
        : store_integer(problem_.dst_type, address,
                        round_even(value * call.dst_reciprocal) + call.values.dst.zero_point);
  }

  kernels::NormalizationProblem problem_;
};

}  // namespace

std::unique_ptr<kernels::NormalizationKernel> Factory::make(const kernels::NormalizationProblem& problem,
                                                            PlanReport& /*report*/) const {
  return std::make_unique<PlainNormalization>(problem);
}

}  // namespace qkiln::engine::portable
