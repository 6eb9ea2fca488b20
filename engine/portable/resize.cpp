#include "engine/portable/elements.h"
#include "engine/portable/factory.h"

namespace qkiln::engine::portable {
namespace {

using kernels::Sample;

template <class ValueAt>
float blend(const Sample& sample, const ValueAt& value_at) {
  const float first = value_at(sample.first);
  return first + (value_at(sample.second) - first) * sample.weight;
}

/// A row of the work is an output pixel.
class PlainResize final : public kernels::ResizeKernel {
 public:
  explicit PlainResize(const kernels::ResizeProblem& problem)
      : Kernel(backend_name, "resize", plain_work(problem.output_pixels(), real(problem.channels))),
        problem_(problem) {}

  void run(const kernels::ResizeCall& call, const Share& share) const override {
    for (Index pixel = share.rows.begin; pixel < share.rows.end; ++pixel) {
      for (Index channel = 0; channel < problem_.channels; ++channel) {
        store_integer(problem_.type, call.dst + pixel * problem_.dst_pitch + channel, compute(call, pixel, channel));
      }
    }
  }

 private:
  [[nodiscard]] std::int64_t compute(const kernels::ResizeCall& call, Index pixel, Index channel) const {
    std::array<Sample, 3> samples;
    for (std::size_t axis = samples.size(); axis-- > 0; pixel /= problem_.axes[axis].output()) {
      samples[axis] = problem_.axes[axis].samples[pixel % problem_.axes[axis].output()];
    }
    const auto stored = [&](Index z, Index y, Index x) {
      const Index input =
          ((pixel * problem_.axes[0].input + z) * problem_.axes[1].input + y) * problem_.axes[2].input + x;
      return load_float(problem_.type, call.src + input * problem_.src_pitch + channel);
    };
    if (!problem_.is_linear) return round_even(stored(samples[0].first, samples[1].first, samples[2].first));
    const auto column = [&](Index x) {
      const auto plane = [&](Index z) { return blend(samples[1], [&](Index y) { return stored(z, y, x); }); };
      return (blend(samples[0], plane) - static_cast<float>(call.src_zero_point)) * call.ratio;
    };
    return round_even(blend(samples[2], column)) + call.dst_zero_point;
  }

  kernels::ResizeProblem problem_;
};

}  // namespace

std::unique_ptr<kernels::ResizeKernel> Factory::make(const kernels::ResizeProblem& problem,
                                                     PlanReport& /*report*/) const {
  return std::make_unique<PlainResize>(problem);
}

}  // namespace qkiln::engine::portable
