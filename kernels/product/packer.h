#pragma once

#include <cstddef>
#include <optional>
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
      : format_(format), weights_(weights), target_(target) {}

  /// Chooses the channels of the next panels.
  void select(Range outputs);
  [[nodiscard]] Range outputs() const { return outputs_; }

  [[nodiscard]] Index listed_steps() { return std::ssize(search(0).offsets); }
  [[nodiscard]] Index panel_bytes(Index first = 0);
  /// Writes a panel and the channels' sums, and returns the panel's size.
  Index pack(std::byte* panel, std::span<ChannelSum> sums, Index first = 0);

 private:
  [[nodiscard]] WeightMatrix block(Index first);
  [[nodiscard]] Index list_bytes(const SafeSteps& steps) const;
  const SafeSteps& search(Index first);

  Format format_;
  const WeightReader& weights_;
  const isa::Target& target_;
  Range outputs_;
  std::optional<WeightMatrix> matrix_;  ///< Read only when it is needed.
  // Kept from panel to panel, for their memory.
  SafeStepFinder finder_;
  std::vector<std::uint8_t> gathered_;
};

}  // namespace qkiln::kernels::product
