#include "kernels/product/panels.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace qkiln::kernels::product {

Index count_panels(const Format& format, const Filter& filter, const isa::Target& target) {
  return filter.groups * ceil_div(filter.group_outputs, format.panel_channels(target));
}

PackedBlock pack_panels(const Format& format, const WeightReader& weights, const isa::Target& target,
                        const std::function<Index(PanelPacker&)>& measure,
                        const std::function<void(PanelPacker&, std::byte*, std::span<ChannelSum>)>& write) {
  const Filter& filter = weights.filter();
  const TileGrid<2> panels({filter.groups, filter.group_outputs}, {1, format.panel_channels(target)});
  const auto for_each_panel = [&](const std::function<void(PanelPacker&, Index number)>& body) {
    pack_in_shares(weights, panels.count(), [&](Range share) {
      PanelPacker packer(format, weights, target);
      panels.for_each(share, [&](const TileGrid<2>::Tile& panel) {
        const Index group = panel[0].begin * filter.group_outputs;
        packer.select({group + panel[1].begin, group + panel[1].end});
        body(packer, share.begin++);
      });
    });
  };
  std::vector<Index> offsets(panels.count() + 1);
  offsets[0] = round_up(panels.count() * Index{sizeof(Index)}, cache_line);
  for_each_panel([&](PanelPacker& packer, Index number) { offsets[number + 1] = measure(packer); });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  PackedBlock block(weights, offsets.back());
  std::copy_n(offsets.begin(), panels.count(), array_at<Index>(block.bytes().data()));
  for_each_panel([&](PanelPacker& packer, Index number) {
    write(packer, &block.bytes()[offsets[number]], block.sums().subspan(packer.outputs().begin));
  });
  return block;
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
  PanelPacker packer(format, weights, target);
  Index steps = 0;
  for (Index sample = 0; sample < samples; ++sample) {
    const Index first = sample * (filter.outputs() / samples);
    packer.select({first, first + channels});
    steps += packer.listed_steps();
  }
  return real(steps) / real(samples);
}

}  // namespace qkiln::kernels::product
