#include <algorithm>
#include <optional>
#include <vector>

#include "engine/portable/elements.h"
#include "engine/portable/factory.h"
#include "engine/portable/output_stage.h"
#include "engine/portable/taps.h"

namespace qkiln::engine::portable {
namespace {

/// [output channel][tap][input channel], less the zero point.
struct PlainWeights final : Weights {
  std::vector<std::int16_t> values;
  std::optional<kernels::WeightsView> unpacked;  ///< In their place, for a matrix that comes with each call.

  std::size_t size_bytes() const override { return values.size() * sizeof(values[0]); }
};

/// A row of the work is an output pixel.
class PlainConvolution final : public kernels::ConvolutionKernel {
 public:
  PlainConvolution(const kernels::ConvolutionProblem& problem, const PlainWeights& weights)
      : ConvolutionKernel(backend_name, "convolution",
                          plain_work(problem.output_pixels(), real(problem.filter.outputs() * problem.filter.depth()))),
        problem_(problem),
        weights_(weights) {}

  Index scratch_bytes() const override { return 0; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputStage>(problem_.output, problem_.filter.outputs());
  }

  void run(const kernels::ConvolutionCall& call, const Share& share) const override {
    for (Index pixel = share.rows.begin; pixel < share.rows.end; ++pixel) {
      for (Index first = 0; first < problem_.filter.outputs(); first += block) {
        if (problem_.src_type == DataType::u8) {
          compute_block<std::uint8_t>(call, pixel, first);
        } else {
          compute_block<std::int8_t>(call, pixel, first);
        }
      }
    }
  }

 private:
  /// Channels that share one walk over the window.
  static constexpr Index block = 64;

  template <class Source>
  void compute_block(const kernels::ConvolutionCall& call, Index pixel, Index first) const {
    const kernels::Filter& filter = problem_.filter;
    const auto& stage = static_cast<const OutputStage&>(*call.values);
    const Index channels = std::min(block, filter.outputs() - first);
    std::array<Index, block> first_inputs{};
    for (Index o = 0; o < channels; ++o) first_inputs[o] = (first + o) / filter.group_outputs * filter.group_inputs;

    const Affine source = call.row_sources != nullptr ? call.row_sources[pixel] : call.source;
    const int zero_point = stage.src_zero_point() + source.zero_point;
    std::array<std::uint32_t, block> sums{};
    const auto multiply = [&](Index tap, Index input_pixel) {
      for (Index o = 0; o < channels; ++o) {
        const auto* x = reinterpret_cast<const Source*>(call.src + input_pixel * problem_.src_pitch) + first_inputs[o];
        const Index start = (first + o) * filter.depth() + tap * filter.group_inputs;
        sums[o] += weights_.unpacked ? dot_unpacked(x, zero_point, call.weights, first + o)
                                     : dot(x, zero_point, weights_.values.data() + start, filter.group_inputs);
      }
    };
    filter.direction == kernels::Direction::forward ? for_each_tap(filter.window, pixel, multiply)
                                                    : for_each_transposed_tap(filter.window, pixel, multiply);
    const int element_bytes = size_of(problem_.output.type);
    for (Index o = 0; o < channels; ++o) {
      std::byte* const dst = call.dst + pixel * problem_.dst_pitch + (first + o) * element_bytes;
      if (!problem_.output.has_residual()) {
        stage.store(sums[o], first + o, source.scale, dst);
        continue;
      }
      std::array<std::byte, sizeof(float)> own{};
      stage.store(sums[o], first + o, source.scale, own.data());
      add_residual(call, own.data(), call.residual + pixel * problem_.residual_pitch + first + o, dst);
    }
  }

  void add_residual(const kernels::ConvolutionCall& call, const std::byte* own, const std::byte* residual,
                    std::byte* dst) const {
    const auto value_at = [&](const void* address) {
      return load_integer(problem_.output.type, static_cast<const std::byte*>(address));
    };
    if (problem_.output.residual == kernels::ResidualRole::a) std::swap(own, residual);
    const std::int64_t sum = quantized_sum(value_at(own), value_at(residual), call.sum);
    store_integer(problem_.output.type, dst,
                  std::clamp<std::int64_t>(sum, value_at(&call.sum_bounds.min), value_at(&call.sum_bounds.max)));
  }

  template <class Source>
  static std::uint32_t dot(const Source* x, int zero_point, const std::int16_t* w, Index count) {
    std::uint32_t sum = 0;
    for (Index i = 0; i < count; ++i) sum += static_cast<std::int16_t>(x[i] - zero_point) * w[i];
    return sum;
  }

  template <class Source>
  std::uint32_t dot_unpacked(const Source* x, int zero_point, const std::uint8_t* matrix, Index column) const {
    const kernels::WeightsView& layout = *weights_.unpacked;
    const auto* const first = reinterpret_cast<const std::byte*>(matrix) + column * layout.output_stride;
    std::uint32_t sum = 0;
    for (Index i = 0; i < layout.filter.group_inputs; ++i) {
      sum += (x[i] - zero_point) *
             (load_integer(layout.type, first + i * layout.input_stride) - for_channel(layout.zero_points, column));
    }
    return sum;
  }

  kernels::ConvolutionProblem problem_;
  const PlainWeights& weights_;
};

}  // namespace

std::unique_ptr<Weights> Factory::pack(const kernels::WeightsView& weights) const {
  const kernels::Filter& filter = weights.filter;
  const Index height = filter.window[1].kernel;
  const Index width = filter.window[2].kernel;
  auto plain = std::make_unique<PlainWeights>();
  plain->values.reserve(filter.outputs() * filter.depth());
  for (Index o = 0; o < filter.outputs(); ++o) {
    for (Index tap = 0; tap < filter.window.taps(); ++tap) {
      const auto* first = reinterpret_cast<const std::byte*>(weights.first_of(o)) +
                          tap / width / height * weights.tap_strides[0] +
                          tap / width % height * weights.tap_strides[1] + tap % width * weights.tap_strides[2];
      for (Index i = 0; i < filter.group_inputs; ++i) {
        plain->values.push_back(static_cast<std::int16_t>(load_integer(weights.type, first + i * weights.input_stride) -
                                                          for_channel(weights.zero_points, o)));
      }
    }
  }
  return plain;
}

std::unique_ptr<Weights> Factory::leave_unpacked(const kernels::WeightsView& layout) const {
  auto plain = std::make_unique<PlainWeights>();
  plain->unpacked = layout;
  return plain;
}

std::unique_ptr<kernels::ConvolutionKernel> Factory::make(const kernels::ConvolutionProblem& problem,
                                                          const Weights& weights, PlanReport& /*report*/) const {
  return std::make_unique<PlainConvolution>(problem, static_cast<const PlainWeights&>(weights));
}

}  // namespace qkiln::engine::portable
