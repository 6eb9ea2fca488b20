#pragma once

#include "match/pattern.h"

/// What all forms of convolution and matrix product have in common.
namespace qkiln::ort {

/// The operands that every form comes down to.
struct Operands {
  Quantized src{};
  Quantized weights{};
  TensorId bias = no_tensor;
  TensorId float_bias = no_tensor;
  Quantized dst{};
};

/// These read the shape of the weights and the node's attributes.
using Describe = op::Convolve (*)(const Pattern&, const Quantized& weights);
[[nodiscard]] op::Convolve describe_convolution(const Pattern& pattern, const Quantized& weights);
[[nodiscard]] op::Convolve describe_transposed(const Pattern& pattern, const Quantized& weights);
[[nodiscard]] op::Convolve describe_product(const Pattern& pattern, const Quantized& weights);

/// How many numbers a tensor holds; 0 if that is not known.
[[nodiscard]] std::int64_t count_of(const Pattern& pattern, TensorId id);
/// An optional operand must hold one number, or lie along its last axis and hold one per channel.
void check_count(const Pattern& pattern, TensorId id, std::int64_t channels);

void emit_convolve(Pattern& pattern, op::Convolve convolve, const Operands& operands, TensorId result);

}  // namespace qkiln::ort
