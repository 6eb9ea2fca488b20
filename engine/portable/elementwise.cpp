#include <algorithm>
#include <cmath>

#include "base/data_type.h"
#include "base/lists.h"
#include "engine/portable/elements.h"
#include "engine/portable/factory.h"

namespace qkiln::engine::portable {
namespace {

/// A row of the work is a pixel.
class PlainElementwise final : public kernels::ElementwiseKernel {
 public:
  explicit PlainElementwise(const kernels::ElementwiseProblem& problem)
      : Kernel(backend_name, "elementwise", plain_work(problem.batch * problem.pixels, real(problem.channels))),
        problem_(problem) {}

  void run(const kernels::ElementwiseCall& call, const Share& share) const override {
    for (Index pixel = share.rows.begin; pixel < share.rows.end; ++pixel) {
      for (Index channel = 0; channel < problem_.channels; ++channel) {
        const std::int64_t result = std::clamp(compute(call, pixel, channel),
                                               round_even(for_channel(call.values.clip_min, channel, -HUGE_VALF)),
                                               round_even(for_channel(call.values.clip_max, channel, HUGE_VALF)));
        store_integer(problem_.dst_type, call.dst + pixel * problem_.dst_pixel_stride + channel, result);
      }
    }
  }

 private:
  [[nodiscard]] std::int64_t compute(const kernels::ElementwiseCall& call, Index pixel, Index channel) const {
    const ElementwiseValues& values = call.values;
    const std::int32_t a = load_integer(problem_.src_type, call.a + pixel * problem_.a_pixel_stride + channel);
    if (problem_.kind == ElementwiseKind::table) {
      return load_integer(problem_.dst_type,
                          static_cast<const std::byte*>(values.table.data) + (a - lowest(problem_.src_type)));
    }
    if (problem_.kind == ElementwiseKind::scale_shift) {
      const float value = static_cast<float>(a - values.a.zero_point) * for_channel(values.multipliers, channel, 1.0F) +
                          for_channel(values.addends, channel);
      return round_even(value < 0 ? value * for_channel(values.slopes, channel, 1.0F) : value) + values.dst.zero_point;
    }
    const std::int32_t b = load_integer(problem_.src_type, call.b + offset_in_b(pixel, channel));
    if (problem_.kind == ElementwiseKind::add) return quantized_sum(a, b, call.sum);
    const auto product = static_cast<float>((a - values.a.zero_point) * (b - values.b.zero_point));
    return round_even(product * call.product.ratio + call.product.offset);
  }

  [[nodiscard]] Index offset_in_b(Index pixel, Index channel) const {
    switch (problem_.b_shape) {
      case OperandShape::scalar:
        return 0;
      case OperandShape::per_channel:
        return channel;
      case OperandShape::per_image_and_channel:
        return pixel / problem_.pixels * problem_.b_pixel_stride + channel;
      default:
        return pixel * problem_.b_pixel_stride + channel;
    }
  }

  kernels::ElementwiseProblem problem_;
};

}  // namespace

std::unique_ptr<kernels::ElementwiseKernel> Factory::make(const kernels::ElementwiseProblem& problem,
                                                          PlanReport& /*report*/) const {
  return std::make_unique<PlainElementwise>(problem);
}

}  // namespace qkiln::engine::portable
