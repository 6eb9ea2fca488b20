#include "engine/large_average.h"

#include <cmath>

#include "base/data_type.h"

namespace qkiln::engine {

bool LargeAverage::suits(const kernels::PoolingProblem& problem) {
  constexpr Index least_pixels = 256;
  return problem.kind == PoolingKind::global_average && problem.window.taps() >= least_pixels;
}

void LargeAverage::run(const kernels::PoolingCall& call, const Workers& workers, bool is_empty) const {
  const Work panels{.rows = is_empty ? 0 : problem_.batch,
                    .panels = ceil_div(problem_.channels, panel_channels_),
                    .cycles_each = in_standard_float_mode([&] { return kernel().work().cycles(); })};
  const auto run_share = [&](const Share& share, const Workers& within_image) {
    for (Index image = share.rows.begin; image < share.rows.end; ++image) {
      for (Index panel = share.panels.begin; panel < share.panels.end; ++panel)
        average(call, image, panel, within_image);
    }
  };
  // Threads share an image's pixels only if there are too few images and channels to keep them busy.
  const Index tasks = workers.threads_for(kernel().work());
  if (tasks > 1 && panels.rows * panels.panels < 2 * tasks) {
    run_share({.rows = {0, panels.rows}, .panels = {0, panels.panels}}, workers);
  } else {
    share_out(panels, workers, [&](int /*task*/, const Share& share) { run_share(share, {}); });
  }
}

void LargeAverage::average(const kernels::PoolingCall& call, Index image, Index panel, const Workers& workers) const {
  const Index first = panel * panel_channels_;
  const Index pixels = problem_.window.taps();
  std::array<std::atomic<std::int64_t>, kernels::ChannelSumProblem::most_channels> storage{};
  const auto totals = std::span(storage).first(std::min(panel_channels_, problem_.channels - first));
  sums_.run(kernels::ChannelSumCall{.src = call.src + image * pixels * problem_.src_pitch + first, .totals = totals},
            workers, false);

  in_standard_float_mode([&] {
    std::byte* dst = call.dst + image * problem_.dst_pitch + first;
    for (const std::atomic<std::int64_t>& total : totals) {
      const float value = static_cast<float>(total - pixels * call.values.src.zero_point) * call.multiplier;
      *dst++ = static_cast<std::byte>(
          stored_bound(std::rint(value) + static_cast<float>(call.values.dst.zero_point), problem_.type));
    }
  });
}

}  // namespace qkiln::engine
