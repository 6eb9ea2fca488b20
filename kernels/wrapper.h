#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "kernels/convolution.h"

namespace qkiln::kernels {

/// A kernel that completes the calls of another, and has its name, work and values.
class KernelWrapper : public ConvolutionKernel {
 public:
  KernelWrapper(std::string_view backend, std::unique_ptr<ConvolutionKernel> inner)
      : ConvolutionKernel(backend, inner->kind(), inner->work()), inner_(std::move(inner)) {}

  [[nodiscard]] Index scratch_bytes() const override { return inner_->scratch_bytes(); }
  [[nodiscard]] std::unique_ptr<Prepared<QuantizationValues>> make_values() const final {
    return inner_->make_values();
  }

 protected:
  [[nodiscard]] const ConvolutionKernel& inner() const { return *inner_; }

 private:
  std::unique_ptr<ConvolutionKernel> inner_;
};

}  // namespace qkiln::kernels
