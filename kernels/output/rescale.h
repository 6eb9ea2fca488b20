#pragma once

#include "kernels/output/records.h"

namespace qkiln::kernels {

/// The output step from sums to the destination's scale. It leaves f32 for an f32 destination. Otherwise it leaves s32
/// without the zero point, within the bounds of a clip per channel.
void rescale(const Records& records, const Tile& sums, const OutputSpec& spec);

}  // namespace qkiln::kernels
