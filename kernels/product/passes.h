#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "kernels/product/panels.h"
#include "kernels/product/step.h"

namespace qkiln::kernels::product {

struct Pass {
  Range panels{};    ///< Numbered through all groups.
  Index vector = 0;  ///< Its first, likewise.
  Index channel = 0;
  bool is_tail = false;
};

/// Cuts a group's panels into passes: as many as stay in the cache while a box's pixels go by. A tail is one by itself.
class Passes {
 public:
  Passes(const Filter& filter, const Format& format, const isa::Target& target, const PackedView& weights,
         Index most_panels)
      : weights_(weights),
        most_panels_(most_panels),
        group_outputs_(filter.group_outputs),
        panel_vectors_(format.panel_vectors),
        panel_channels_(format.panel_channels(target)),
        group_vectors_(ceil_div(group_outputs_, target.lanes())),
        group_panels_(ceil_div(group_outputs_, panel_channels_)),
        whole_panels_(group_outputs_ / panel_channels_),
        all_panels_(filter.groups * group_panels_) {}

  /// `panels` count from the group's first.
  void for_each(Index group, Range panels, const auto& body) const {
    for (Index panel = panels.begin, end = 0; panel < panels.end; panel = end) {
      const bool is_tail = panel == whole_panels_;
      end = is_tail ? panel + 1 : std::min({panel + most_panels_, panels.end, whole_panels_});
      body(Pass{.panels = {group * group_panels_ + panel, group * group_panels_ + end},
                .vector = group * group_vectors_ + panel * panel_vectors_,
                .channel = group * group_outputs_ + panel * panel_channels_,
                .is_tail = is_tail});
    }
  }

  /// Aims at the panels from number `next` on, if there are any. This pass takes `steps` for each of its own, which
  /// have `panel_bytes`, and fetches a line in a step at most.
  [[nodiscard]] Ahead aim(const Pass& pass, std::optional<Index> next, Index panel_bytes, Index steps) const {
    if (!next) return {.next = panel_in(weights_, pass.panels.begin)};
    return {panel_in(weights_, *next), std::min<Index>(ceil_div(panel_bytes, steps), cache_line)};
  }
  /// Likewise at the panels that follow the pass.
  [[nodiscard]] Ahead aim(const Pass& pass, Index panel_bytes, Index steps) const {
    return aim(pass, pass.panels.end < all_panels_ ? std::optional(pass.panels.end) : std::nullopt, panel_bytes, steps);
  }
  /// For a further call of the same pass.
  void move_aim(Ahead& ahead, const Pass& pass, Index steps_taken) const {
    ahead.next += std::min(pass.panels.size() * steps_taken * ahead.bytes_per_step, end_ - ahead.next);
  }

 private:
  PackedView weights_;
  const std::byte* end_ = std::to_address(weights_.bytes.end());
  Index most_panels_;
  Index group_outputs_;
  Index panel_vectors_;
  Index panel_channels_;
  Index group_vectors_;
  Index group_panels_;
  Index whole_panels_;
  Index all_panels_;
};

}  // namespace qkiln::kernels::product
