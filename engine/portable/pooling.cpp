#include <algorithm>
#include <cstdlib>

#include "engine/portable/elements.h"
#include "engine/portable/factory.h"
#include "engine/portable/taps.h"

namespace qkiln::engine::portable {
namespace {

/// A row of the work is an output pixel.
class PlainPooling final : public kernels::PoolingKernel {
 public:
  explicit PlainPooling(const kernels::PoolingProblem& problem)
      : Kernel(backend_name, "pooling",
               plain_work(problem.batch * problem.window.output_pixels(),
                          real(problem.channels) * real(problem.window.taps()))),
        problem_(problem) {}

  void run(const kernels::PoolingCall& call, const Share& share) const override {
    for (Index pixel = share.rows.begin; pixel < share.rows.end; ++pixel) {
      for (Index channel = 0; channel < problem_.channels; ++channel) {
        store_integer(problem_.type, call.dst + pixel * problem_.dst_pitch + channel, pool(call, pixel, channel));
      }
    }
  }

 private:
  std::int64_t pool(const kernels::PoolingCall& call, Index pixel, Index channel) const {
    std::int64_t largest = INT64_MIN;
    std::int64_t sum = 0;
    std::int64_t taps = 0;
    for_each_tap(problem_.window, pixel, [&](Index /*tap*/, Index input_pixel) {
      const std::int64_t value = load_integer(problem_.type, call.src + input_pixel * problem_.src_pitch + channel);
      largest = std::max(largest, value);
      sum += value;
      ++taps;
    });
    if (problem_.kind == PoolingKind::max) return largest;
    if (problem_.kind == PoolingKind::global_average) {
      return round_even(static_cast<float>(sum - taps * call.src_zero_point) * call.multiplier) + call.dst_zero_point;
    }
    const std::int64_t magnitude = (std::abs(sum) + taps / 2) / std::max<std::int64_t>(taps, 1);
    return sum < 0 ? -magnitude : magnitude;
  }

  kernels::PoolingProblem problem_;
};

}  // namespace

std::unique_ptr<kernels::PoolingKernel> Factory::make(const kernels::PoolingProblem& problem,
                                                      PlanReport& /*report*/) const {
  return std::make_unique<PlainPooling>(problem);
}

}  // namespace qkiln::engine::portable
