#pragma once

// What the C functions of convolutions and matrix products share.

#include "engine/c/boundary.h"
#include "qkiln/convolution.h"

struct qkiln_quantization {
  qkiln::Quantization object;
};

namespace qkiln::c {

inline Rescale to_rescale(qkiln_rescale rescale) {
  return to_enum<Rescale::dynamic, QKILN_RESCALE_DYNAMIC>(rescale, "desc.rescale");
}
inline Activation to_activation(qkiln_activation activation) {
  return to_enum<Activation::table, QKILN_ACTIVATION_TABLE>(activation, "desc.activation");
}
inline const Quantization& quantization_of(const qkiln_quantization* handle) {
  return required(handle, "quantization").object;
}
[[nodiscard]] QuantizationValues to_values(const qkiln_quantization_values* given);

}  // namespace qkiln::c
