#pragma once

#include <cstddef>
#include <span>

#include "kernels/packing.h"
#include "kernels/product/format.h"
#include "kernels/product/safe_steps.h"

namespace qkiln::kernels::product {

/// Packs panels in one format. Each takes as many vectors as its rows need, which may be fewer than the format's.
class PanelPacker {
 public:
  PanelPacker(const Format& format, const isa::Target& target) : format_(format), target_(target) {}

  /// For a format that is not listed.
  [[nodiscard]] Index regular_bytes(Index channels) const;
  /// For a format that is.
  [[nodiscard]] Index listed_bytes(const WeightRows& rows);
  [[nodiscard]] Index listed_steps(const WeightRows& rows) { return std::ssize(search(rows).offsets); }

  /// Writes a panel over zeros, and returns its size. `sums` has an entry for each row, unless nothing can be missing.
  Index pack(const WeightRows& rows, std::byte* panel, std::span<ChannelSum> sums = {});

 private:
  [[nodiscard]] Index step_pitch(Index channels) const { return round_up(channels, target_.lanes()) * step_bytes; }
  [[nodiscard]] Index list_bytes(const SafeSteps& steps) const;
  const SafeSteps& search(const WeightRows& rows);
  void pack_regular(std::span<const std::int16_t> row, std::byte* lane, Index pitch);

  Format format_;
  const isa::Target& target_;
  // Kept from panel to panel, for their memory.
  SafeStepFinder finder_;
  std::vector<std::byte> elements_;
};

}  // namespace qkiln::kernels::product
