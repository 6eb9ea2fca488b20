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
    float real_sum = 0;
    const auto& [src, dst] = call.values;
    for_each_tap(problem_.window, pixel, [&](Index /*tap*/, Index input_pixel) {
      const std::int64_t value = load_integer(problem_.type, call.src + input_pixel * problem_.src_pitch + channel);
      largest = std::max(largest, value);
      sum += value;
      real_sum += static_cast<float>(value - call.values.src.zero_point) * call.values.src.scale;
      ++taps;
    });
    if (problem_.kind == PoolingKind::max) return largest;
    if (problem_.kind == PoolingKind::global_average) {
      return round_even(static_cast<float>(sum - taps * src.zero_point) * call.multiplier) + dst.zero_point;
    }
    if (problem_.kind == PoolingKind::rescaled_average_with_padding) taps = problem_.window.taps();
    if (kernels::sums_reals(problem_.kind)) {
      return round_even(real_sum / static_cast<float>(taps) / dst.scale + static_cast<float>(dst.zero_point));
    }
    const std::int64_t magnitude = (std::abs(sum) + taps / 2) / std::max<std::int64_t>(taps, 1);
    return sum < 0 ? -magnitude : magnitude;
  }

  kernels::PoolingProblem problem_;
};

class PlainChannelSums final : public kernels::ChannelSumKernel {
 public:
  explicit PlainChannelSums(const kernels::ChannelSumProblem& problem)
      : Kernel(backend_name, "channel_sums", plain_work(problem.pixels, real(problem.channels))), problem_(problem) {}

  void run(const kernels::ChannelSumCall& call, const Share& share) const override {
    for (Index channel = 0; channel < std::ssize(call.totals); ++channel) {
      std::int64_t sum = 0;
      for (Index pixel = share.rows.begin; pixel < share.rows.end; ++pixel) {
        sum += load_integer(problem_.type, call.src + pixel * problem_.pitch + channel);
      }
      call.totals[channel] += sum;
    }
  }

 private:
  kernels::ChannelSumProblem problem_;
};

}  // namespace

std::unique_ptr<kernels::ChannelSumKernel> Factory::make(const kernels::ChannelSumProblem& problem,
                                                         PlanReport& /*report*/) const {
  return std::make_unique<PlainChannelSums>(problem);
}

std::unique_ptr<kernels::PoolingKernel> Factory::make(const kernels::PoolingProblem& problem,
                                                      PlanReport& /*report*/) const {
  return std::make_unique<PlainPooling>(problem);
}

}  // namespace qkiln::engine::portable
