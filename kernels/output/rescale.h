#pragma once

#include "kernels/output/records.h"

namespace qkiln::kernels {

/// The output step from sums to the destination's scale. It leaves f32 for an f32 destination. Otherwise it leaves s32
/// without the zero point, within the bounds of a clip per channel.
void rescale(const Records& records, const Tile& sums, const OutputSpec& spec);

/// The same for `Rescale::dynamic`. `sources` is the address of an `Affine`, or of one for each pixel.
void rescale_dynamically(const Records& records, const Tile& sums, const OutputSpec& spec, const isa::Address& sources);

}  // namespace qkiln::kernels
