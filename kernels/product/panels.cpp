#include "kernels/product/panels.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <numeric>
#include <vector>

namespace qkiln::kernels::product {

Index count_panels(const Format& format, const Filter& filter, const isa::Target& target) {
  return filter.groups * ceil_div(filter.group_outputs, format.panel_channels(target));
}

void for_each_panel(const Format& format, const WeightReader& weights, const isa::Target& target,
                    FunctionRef<void(PanelPacker&, Index, Range)> body) {
  const Filter& filter = weights.filter();
  const TileGrid<2> panels({filter.groups, filter.group_outputs}, {1, format.panel_channels(target)});
  pack_in_shares(weights, panels.count(), [&](Range share) {
    PanelPacker packer(format, weights, target);
    Index number = share.begin;
    panels.for_each(share, [&](const TileGrid<2>::Tile& panel) {
      const Index group = panel[0].begin * filter.group_outputs;
      packer.select({group + panel[1].begin, group + panel[1].end});
      body(packer, number++, share);
    });
  });
}

PackedBlock pack_panels(const Format& format, const WeightReader& weights, const isa::Target& target,
                        StepCount sampled) {
  const Index panels = count_panels(format, weights.filter(), target);
  // Counting a panel's steps takes as long as packing it. The spare room is never touched.
  constexpr double spare = 1.06;
  const auto steps = static_cast<Index>(sampled.all * spare) + 1;
  std::vector<Index> sizes(panels);
  for_each_panel(format, weights, target, [&](PanelPacker& packer, Index number, Range) {
    sizes[number] = format.is_listed() ? packer.listed_bytes(steps) : packer.panel_bytes();
  });

  // Each share fills the room of all its panels from the start. If one runs out, the true sizes are known by then.
  const Index header = round_up(panels * Index{sizeof(Index)}, cache_line);
  std::vector<Index> rooms(panels + 1, header);
  while (true) {
    std::inclusive_scan(sizes.begin(), sizes.end(), rooms.begin() + 1, std::plus(), header);
    PackedBlock block(weights, rooms.back());
    auto* const offsets = array_at<Index>(block.bytes().data());
    std::atomic<bool> all_fit = true;
    for_each_panel(format, weights, target, [&](PanelPacker& packer, Index number, Range share) {
      const Index end = rooms[share.end];
      const Index start =
          number == share.begin ? rooms[number] : std::min(offsets[number - 1] + sizes[number - 1], end);
      offsets[number] = start;
      do {
        sizes[number] =
            packer.pack(block.bytes().subspan(start, end - start), block.sums().subspan(packer.outputs().begin));
      } while (packer.next_slice());
      if (start + sizes[number] > end) all_fit = false;
    });
    if (!all_fit) continue;
    // Kernels walk from one panel into the next.
    for (Index number = 0, next = header; number < panels; next += sizes[number++]) {
      if (offsets[number] != next) std::memmove(&block.bytes()[next], &block.bytes()[offsets[number]], sizes[number]);
      offsets[number] = next;
    }
    return block;
  }
}

Index least_steps(const WeightReader& weights, Index run_bytes) {
  std::vector<std::uint8_t> spare;
  const WeightMatrix row = weights.rows({0, 1}, {0, run_bytes}, spare);
  const auto zero = static_cast<std::uint8_t>(for_channel(row.zero_points, 0));
  return ceil_div(run_bytes - std::count(row.data, row.data + run_bytes, zero), step_bytes);
}

StepCount sample_steps(const Format& format, const WeightReader& weights, const isa::Target& target) {
  constexpr Index least_samples = 2;
  constexpr Index most_samples = 8;
  constexpr Index sampled_depth = 768;
  const Filter& filter = weights.filter();
  const Index channels = std::min<Index>(format.panel_channels(target), filter.group_outputs);
  const Index samples =
      std::min(filter.outputs() / channels, std::clamp(sampled_depth / filter.depth(), least_samples, most_samples));
  PanelPacker packer(format, weights, target);
  StepCount steps;
  for (Index sample = 0; sample < samples; ++sample) {
    const Index first = sample * (filter.outputs() / samples);
    packer.select({first, first + channels});
    const StepCount own = packer.count_steps();
    steps.all += own.all / real(samples);
    steps.doubled += own.doubled / real(samples);
  }
  return steps;
}

}  // namespace qkiln::kernels::product
