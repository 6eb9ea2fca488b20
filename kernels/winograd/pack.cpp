// Packs G g G' in two steps, with no buffer for the transformed weights.
//
//  1. The nine taps of the subfilters are packed as they are, into the panels of the first nine positions.
//  2. All panels have the same layout, so the transform now combines words that lie at the same offset. It replaces the
//     nine by all positions, a stretch at a time.

#include <algorithm>
#include <bit>

#include "kernels/product/regular_steps.h"
#include "kernels/winograd/format.h"

namespace qkiln::kernels::winograd {
namespace {

constexpr int subfilter_taps = subfilter_side * subfilter_side;

/// Several cache lines, since the positions often lie a power of two apart, and would evict each other's.
constexpr Index stretch_bytes = 256;
using Words = std::int16_t __attribute__((vector_size(segment_size)));

/// Stretches that lie at a constant pitch.
struct Line {
  std::byte* first;
  Index pitch;
};

template <int Side>
[[gnu::always_inline]] inline void multiply_by_g(Line from, Line to, Index bytes) {
  for (Index offset = 0; offset < bytes; offset += segment_size) {
    const auto tap = [&](int number) {
      return std::bit_cast<Words>(load_segment(from.first + number * from.pitch + offset));
    };
    const auto results = times_g<Side>(tap(0), tap(1), tap(2));
#pragma GCC unroll 6
    for (Index row = 0; row < Side + 2; ++row) {
      store_segment(to.first + row * to.pitch + offset, std::bit_cast<Segment>(results[row]));
    }
  }
}

template <int Side>
void transform_in_place(Line panels, Index panel_bytes) {
  constexpr int inputs = Side + 2;
  constexpr Index row_bytes = subfilter_side * stretch_bytes;
  alignas(cache_line) std::array<std::byte, inputs * row_bytes> halfway;  // NOLINT(*-member-init): written first.
  for (Index start = 0; start < panel_bytes; start += stretch_bytes) {
    const Index bytes = std::min(stretch_bytes, panel_bytes - start);
    const auto at = [&](int position) { return panels.first + position * panels.pitch + start; };
    for (int column = 0; column < subfilter_side; ++column) {
      multiply_by_g<Side>({at(column), subfilter_side * panels.pitch}, {&halfway[column * stretch_bytes], row_bytes},
                          bytes);
    }
    for (int row = 0; row < inputs; ++row) {
      multiply_by_g<Side>({&halfway[row * row_bytes], stretch_bytes}, {at(row * inputs), panels.pitch}, bytes);
    }
  }
}

class PanelTransformer {
 public:
  PanelTransformer(const Format& format, const WeightReader& weights, const isa::Target& target, PackedBlock& block)
      : format_(format),
        weights_(weights),
        target_(target),
        block_(block),
        filter_(weights.filter()),
        subfilters_(subfilters_of(filter_.window)) {}

  void pack(Index group, Range channels) {
    const Index number = channels.begin / format_.panel_channels(target_);
    std::byte* const panel = &block_.bytes()[format_.offset_of(group, 0, number, target_)];
    const Index position_pitch = format_.offset_of(0, 1, 0, target_);
    for (Index first = 0; first < channels.size(); first += slice_channels) {
      const Index output = group * filter_.group_outputs + channels.begin + first;
      pack_taps({output, output + std::min(slice_channels, channels.size() - first)},
                {.panel = panel, .panel_channels = channels.size(), .first_channel = first}, position_pitch);
    }
    const auto transform = format_.patch.side == 2 ? transform_in_place<2> : transform_in_place<4>;
    transform({panel, position_pitch}, regular_panel_bytes(format_, target_, channels.size()));
  }

 private:
  /// The weights of so many may be copied at once.
  static constexpr Index slice_channels = 8;

  void pack_taps(Range outputs, product::PanelSlice slice, Index position_pitch) {
    const WeightMatrix rows = weights_.rows(outputs, {0, filter_.depth()}, gathered_);
    const std::span sums = block_.sums().subspan(outputs.begin, outputs.size());
    for (int tap = 0; tap < subfilter_taps; ++tap, slice.panel += position_pitch) {
      std::array<ChannelSum, slice_channels> tap_sums{};
      pack_regular_slice(format_, target_, WeightStream::of(tap_of_subfilters(rows, tap)), slice, tap_sums);
      for (Index each = 0; each < outputs.size(); ++each) sums[each].weights += tap_sums[each].weights;
    }
    for (ChannelSum& sum : sums) sum.missing = source_centre * sum.weights;
  }

  /// Beyond the filter's edge, the weights are the zero point.
  WeightMatrix tap_of_subfilters(const WeightMatrix& rows, int tap) {
    const Index inputs = filter_.group_inputs;
    const Index height = filter_.window[1].kernel;
    const Index width = filter_.window[2].kernel;
    WeightMatrix joined = rows;
    joined.depth = joined.output_pitch = std::ssize(subfilters_) * inputs;
    joined_.resize(joined.outputs * joined.depth);
    joined.data = joined_.data();
    auto next = joined_.begin();
    for (Index output = 0; output < rows.outputs; ++output) {
      for (auto [z, y, x] : subfilters_) {
        y += tap / subfilter_side;
        x += tap % subfilter_side;
        next = y < height && x < width
                   ? std::copy_n(rows.at(output, ((z * height + y) * width + x) * inputs), inputs, next)
                   : std::fill_n(next, inputs, static_cast<std::uint8_t>(for_channel(rows.zero_points, output)));
      }
    }
    return joined;
  }

  const Format& format_;
  const WeightReader& weights_;
  const isa::Target& target_;
  PackedBlock& block_;
  const Filter& filter_;
  std::vector<Subfilter> subfilters_;
  // Kept from slice to slice, for their memory.
  std::vector<std::uint8_t> gathered_;
  std::vector<std::uint8_t> joined_;
};

}  // namespace

PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target) {
  const Filter& filter = weights.filter();
  PackedBlock block(weights, format.offset_of(filter.groups, 0, 0, target));
  const TileGrid<2> panels({filter.groups, filter.group_outputs}, {1, format.panel_channels(target)});
  pack_in_shares(weights, panels.count(), [&](Range share) {
    PanelTransformer packer(format, weights, target, block);
    panels.for_each(share, [&](const TileGrid<2>::Tile& panel) { packer.pack(panel[0].begin, panel[1]); });
  });
  return block;
}

}  // namespace qkiln::kernels::winograd
