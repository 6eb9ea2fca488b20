#include "kernels/dynamic_padding.h"

#include <cstring>

#include "kernels/output/values.h"
#include "kernels/wrapper.h"

namespace qkiln::kernels {
namespace {

class DynamicPadding final : public KernelWrapper {
 public:
  DynamicPadding(std::unique_ptr<ConvolutionKernel> kernel, const Filter& filter, const isa::Target& target)
      : KernelWrapper(target.name, std::move(kernel)),
        bytes_(round_up(OutputValues::padding_bytes(filter), cache_line)) {}

  Index scratch_bytes() const override { return bytes_ + inner().scratch_bytes(); }

  void run(const ConvolutionCall& call, const Share& share) const override {
    std::memset(call.scratch, call.source.zero_point, bytes_);
    ConvolutionCall padded = call;
    padded.padding = call.scratch;
    padded.scratch += bytes_;
    inner().run(padded, share);
  }

 private:
  Index bytes_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> with_dynamic_padding(std::unique_ptr<ConvolutionKernel> kernel,
                                                        const ConvolutionProblem& problem, const isa::Target& target) {
  if (problem.output.rescale != Rescale::dynamic || problem.filter.window.is_pointwise()) return kernel;
  return std::make_unique<DynamicPadding>(std::move(kernel), problem.filter, target);
}

}  // namespace qkiln::kernels
