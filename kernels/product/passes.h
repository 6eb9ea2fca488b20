#pragma once

#include <algorithm>
#include <memory>

#include "kernels/output/values.h"
#include "kernels/product/multiply.h"
#include "kernels/product/panels.h"

namespace qkiln::kernels::product {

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
        whole_panels_(group_outputs_ / panel_channels_) {}

  /// Puts each pass's panels, weights and values in `arguments`, and calls `body(first channel, is_tail)`.
  template <class Body>
  void for_each(const ConvolutionCall& call, Index group, Range panels, MultiplyArguments& arguments,
                const Body& body) const {
    for (Index panel = panels.begin; panel < panels.end; panel += arguments.panels) {
      const bool is_tail = panel == whole_panels_;
      arguments.panels = is_tail ? 1 : std::min(most_panels_, std::min(panels.end, whole_panels_) - panel);
      arguments.weights = panel_in(weights_, group * group_panels_ + panel);
      arguments.stage = OutputValues::of(call).arguments(call, group * group_vectors_ + panel * panel_vectors_);
      body(group * group_outputs_ + panel * panel_channels_, is_tail);
    }
  }

  /// Aims at the weights after those of this pass, which are `panel_bytes` for each of its panels. The pass takes
  /// `steps` for each, and fetches a line in a step at most.
  void aim_ahead(MultiplyArguments& arguments, Index panel_bytes, Index steps) const {
    const Index left = end_ - arguments.weights;
    const Index bytes = arguments.panels * panel_bytes;
    arguments.ahead = arguments.weights + (bytes < left ? bytes : 0);
    arguments.ahead_bytes_per_step = bytes < left ? std::min<Index>(ceil_div(panel_bytes, steps), cache_line) : 0;
  }
  /// For a further call of the same pass.
  void move_aim(MultiplyArguments& arguments, Index steps_taken) const {
    arguments.ahead +=
        std::min(arguments.panels * steps_taken * arguments.ahead_bytes_per_step, end_ - arguments.ahead);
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
};

}  // namespace qkiln::kernels::product
