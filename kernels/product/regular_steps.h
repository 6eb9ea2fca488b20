#pragma once

// Packs panels whose steps are not listed. It allocates nothing, so it also serves weights that come with a call.

#include <cstddef>
#include <span>

#include "kernels/packing.h"
#include "kernels/product/format.h"

namespace qkiln::kernels::product {

/// No format's panel is wider.
inline constexpr int most_panel_channels = 64;
/// So many are packed together in vector code.
inline constexpr int quad_channels = 4;

/// The parts of a panel. It takes as many vectors as its channels need, which may be fewer than the format's.
struct PanelBytes {
  PanelBytes(const Format& format, const isa::Target& target, Index channels);

  Index shifts = 0;
  Index step = 0;
  Index run_sums = 0;
  Index run = 0;  ///< Its steps and its sums.
  Index all = 0;
};

[[nodiscard]] inline Index regular_panel_bytes(const Format& format, const isa::Target& target, Index channels) {
  return PanelBytes(format, target, channels).all;
}

/// Where some neighbouring channels go. A panel may be written in several slices, in order, so that whoever prepares
/// its weights holds only a few channels at once.
struct PanelSlice {
  std::byte* panel = nullptr;
  Index panel_channels = 0;
  Index first_channel = 0;
};

/// Also gives each channel's sum of weights.
void pack_regular_slice(const Format& format, const isa::Target& target, const WeightStream& weights,
                        const PanelSlice& slice, std::span<ChannelSum> sums);

}  // namespace qkiln::kernels::product
