#include "kernels/depthwise/band_driver.h"

#include <utility>

namespace qkiln::kernels::depthwise {

BandDriver::BandDriver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
    : ConvolutionKernel(target.name, kind_of(plan.spec), plan.work),
      plan_(std::move(plan)),
      format_(plan_.spec.bands.format),
      weights_(weights),
      target_(target),
      code_(std::move(code)),
      whole_bands_(plan_.problem.filter.outputs() / format_.band_channels) {}

std::unique_ptr<Prepared<QuantizationValues>> BandDriver::make_values() const {
  const Index channels = plan_.problem.filter.outputs();
  const Index stretch = format_.band_channels % target_.lanes() == 0 ? channels : format_.band_channels;
  return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, stretch,
                                        format_.order_of(channels, target_), format_.overlap);
}

}  // namespace qkiln::kernels::depthwise
