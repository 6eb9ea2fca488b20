#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "kernels/packing.h"
#include "kernels/product/format.h"
#include "kernels/product/safe_steps.h"

namespace qkiln::kernels::product {

/// Packs panels in any format, one after another. A panel holds as many of each channel's weights as the format's runs
/// take, from number `first` on.
class PanelPacker {
 public:
  PanelPacker(const Format& format, const WeightReader& weights, const isa::Target& target)
      : format_(format), weights_(weights), target_(target), copy_budget_(copy_budget(weights)) {}

  /// Chooses the channels of the next panels, and their first slice.
  void select(Range outputs);
  [[nodiscard]] Range outputs() const { return outputs_; }
  /// The channels that `pack` writes, counted from the panel's first. They are all of a listed panel.
  [[nodiscard]] Range slice() const { return slice_; }
  /// Returns false after the last.
  bool next_slice();

  /// Of a listed panel. The share that is doubled is that of its first few dozen steps.
  [[nodiscard]] StepCount count_steps();
  [[nodiscard]] Index panel_bytes(Index first = 0);
  /// That of a listed panel with so many steps.
  [[nodiscard]] Index listed_bytes(Index steps) const;
  /// Writes a panel's slice and its sums, and returns the panel's size. A listed one is whole only if it fits.
  Index pack(std::span<std::byte> room, std::span<ChannelSum> sums, Index first = 0);

 private:
  /// Where channels are innermost, a narrow panel uses little of each cache line, and the lines evict each other before
  /// the next panel comes. So the channels of several panels are copied out at once.
  [[nodiscard]] WeightMatrix from_strip(WeightMatrix matrix);
  [[nodiscard]] WeightMatrix stretch(Range weights);
  [[nodiscard]] WeightStream stream(Index first);
  [[nodiscard]] Index list_bytes(Index steps) const;
  [[nodiscard]] StepRules rules() const;

  Format format_;
  const WeightReader& weights_;
  const isa::Target& target_;
  Index copy_budget_;
  Range outputs_;
  Range slice_;
  Range held_;  ///< The slice's weights that `matrix_` has.
  WeightMatrix matrix_;
  // Kept from panel to panel, for their memory.
  SafeStepFinder finder_;
  std::vector<std::uint8_t> gathered_;
  std::vector<std::uint8_t> strip_;
  Range strip_outputs_;
};

}  // namespace qkiln::kernels::product
