#pragma once

#include <string>

#include "engine/validation/common.h"
#include "kernels/convolution.h"
#include "qkiln/convolution.h"

namespace qkiln::engine {

inline constexpr const char* convolution_subject = "convolution: ";

/// For each output. It keeps the offsets within a tile of the generated code in 32 bits.
inline constexpr Index most_products = Index{1} << 22;

/// The view refers to the descriptor and the weights.
[[nodiscard]] kernels::WeightsView validate(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint,
                                            kernels::Direction direction);

struct ValidConvolution {
  kernels::ConvolutionProblem problem{};  ///< With a batch of at least 1, so that an empty one can be planned.
  Rows src{};
  Rows dst{};
  Rows residual{};
};

/// What the named constructors of `Convolution` add to its descriptor.
struct ConvolutionForm {
  const ResidualDesc* residual = nullptr;
  const Dims* output_padding = nullptr;  ///< Null unless it is transposed.
};

[[nodiscard]] ValidConvolution validate(const ConvolutionDesc& desc, const ConvolutionForm& form,
                                        const kernels::Filter& filter, std::size_t rank);
/// Puts the residual in the call.
void validate(const Residual& residual, DataType type, kernels::ConvolutionCall& call);

/// The problem as one line of text.
[[nodiscard]] std::string describe(const WeightsDesc& weights, const ConvolutionDesc& desc,
                                   const ConvolutionForm& form);

}  // namespace qkiln::engine
