#pragma once

// Packs panels whose steps are not listed. It allocates nothing, so it also serves weights that come with a call.

#include <cstddef>
#include <span>

#include "kernels/packing.h"
#include "kernels/product/format.h"

namespace qkiln::kernels::product {

/// No format's panel is wider.
inline constexpr int most_panel_channels = 64;

/// A panel takes as many vectors as its channels need, which may be fewer than the format's.
[[nodiscard]] Index regular_panel_bytes(const Format& format, const isa::Target& target, Index channels);

/// Writes all of a panel, and each channel's sum of weights.
void pack_regular_panel(const Format& format, const isa::Target& target, const WeightMatrix& weights, std::byte* panel,
                        std::span<ChannelSum> sums);

/// The same for words that are ready to be stored.
void pack_regular_panel(const Format& format, const isa::Target& target, const WeightRows& words, std::byte* panel);

}  // namespace qkiln::kernels::product
