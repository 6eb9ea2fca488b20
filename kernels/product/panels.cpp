#include "kernels/product/panels.h"

#include <algorithm>

#include "kernels/product/packer.h"

namespace qkiln::kernels::product {

Index count_panels(const Format& format, const Filter& filter, const isa::Target& target) {
  return filter.groups * ceil_div(filter.group_outputs, format.panel_channels(target));
}

Index table_bytes(const Format& format, const Filter& filter, const isa::Target& target) {
  return round_up(count_panels(format, filter, target) * Index{sizeof(Index)}, cache_line);
}

void for_each_panel(const Format& format, const Filter& filter, const isa::Target& target,
                    const std::function<void(Range)>& body) {
  const TileGrid<2> panels({filter.groups, filter.group_outputs}, {1, format.panel_channels(target)});
  panels.for_each({0, panels.count()}, [&](const TileGrid<2>::Tile& panel) {
    const Index group = panel[0].begin * filter.group_outputs;
    body({group + panel[1].begin, group + panel[1].end});
  });
}

Format listed_format(Arithmetic arithmetic, Index run_bytes, const isa::Target& target) {
  return {.arithmetic = arithmetic,
          .run_bytes = run_bytes,
          .panel_vectors = ceil_div(target.tuning.product.listed_channels, target.lanes())};
}

double sample_steps(const Format& format, const WeightReader& weights, const isa::Target& target) {
  constexpr Index least_samples = 8;
  constexpr Index sampled_depth = 4096;
  const Filter& filter = weights.filter();
  const Index channels = std::min<Index>(format.panel_channels(target), filter.group_outputs);
  const Index samples = std::min(filter.outputs() / channels, std::max(least_samples, sampled_depth / filter.depth()));
  PanelPacker packer(format, target);
  WeightRows rows;
  Index steps = 0;
  for (Index sample = 0; sample < samples; ++sample) {
    const Index first = sample * (filter.outputs() / samples);
    weights.read({first, first + channels}, rows);
    steps += packer.listed_steps(rows.columns({0, format.run_bytes}));
  }
  return real(steps) / real(samples);
}

}  // namespace qkiln::kernels::product
