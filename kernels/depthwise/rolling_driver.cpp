#include <memory>
#include <utility>

#include "kernels/depthwise/band_driver.h"

namespace qkiln::kernels::depthwise {
namespace {

class RollingDriver final : public BandDriver {
 public:
  using BandDriver::BandDriver;

  void run(const ConvolutionCall& call, const Share& share) const override {
    Calls calls = calls_for(call, share.panels);
    for (MultiplyArguments& arguments : calls) {
      arguments.padding = reinterpret_cast<Entry>(OutputValues::padding(call));
      for (int axis = 0; axis < 3; ++axis) arguments.tap_pitches[axis] = times(along(axis).dilation, axis);
      arguments.parked = call.scratch;
      arguments.pairs = arguments.bands / 2;
      arguments.has_odd_band = arguments.bands % 2;
    }
    plan_.boxes.for_each(share.rows, [&](const TileGrid<4>::Tile& box) { run_box(call, calls, box); });
  }

 private:
  void run_box(const ConvolutionCall& call, Calls& calls, const TileGrid<4>::Tile& box) const {
    const auto& [strands, lines, shares, planes] = box;
    const Index spacing = plan_.axes[2].spacing;
    const Index image = strands.begin / spacing;
    const Index strand = strands.begin % spacing;
    const Range columns = share_of(ceil_div(along(2).output - strand, spacing),
                                   {.index = static_cast<int>(shares.begin), .count = plan_.strand_shares});
    const Index first_column = strand + columns.begin * spacing;

    const Index state = (columns.size() - walk_.closing_outputs) * Walk::one_output |
                        (call.lookahead != nullptr ? Walk::lookahead_bit : 0) |
                        margin_bits(call, first_column, strand + (columns.end - 1) * spacing);
    const std::uint32_t planes_outside = outside(0, planes.begin, 1, 1);
    const Entry start = reinterpret_cast<Entry>(call.src) + image * plan_.image_pitch +
                        times(along(0).position(planes.begin, 0), 0) + times(along(2).position(first_column, 0), 2);
    for (Index line = lines.begin; line < lines.end; ++line) {
      const std::uint32_t rows_outside =
          planes_outside * first_planes_ | outside(1, line, (1U << walk_.plane_taps) - 1, walk_.plane_taps);
      for (MultiplyArguments& arguments : calls) {
        arguments.origin = start + times(along(1).position(line, 0), 1);
        arguments.state = state | rows_outside | fetch_bit(line);
      }
      multiply(calls, call,
               {columns.size(), dst_pixel(image, planes.begin, line, first_column), spacing * dst_spacing(2)});
    }
  }

  /// Has `bits`, shifted by `pitch` for each tap, where an output's tap along an axis lies in the padding.
  [[nodiscard]] std::uint32_t outside(int axis, Index output, std::uint32_t bits, int pitch) const {
    const WindowAxis& window = along(axis);
    std::uint32_t all = 0;
    for (Index tap = 0; tap < window.kernel; ++tap, bits <<= pitch) {
      if (!window.is_inside(window.position(output, tap))) all |= bits;
    }
    return all;
  }

  /// Beyond the image, a prefetch would only look up pages in vain.
  [[nodiscard]] std::uint32_t fetch_bit(Index line) const {
    const WindowAxis& lines = along(1);
    return plan_.fetches_ahead && lines.position(line, lines.kernel) < lines.input ? Walk::fetch_bit : 0;
  }

  [[nodiscard]] std::uint32_t margin_bits(const ConvolutionCall& call, Index first_output, Index last_output) const {
    if (walk_.margins_are_padding && OutputValues::src_zero_point(call) == 0) return 0;
    const CompactAxis& columns = plan_.axes[2];
    return walk_.bits_before(columns.taps_before(first_output)) | walk_.bits_after(columns.taps_after(last_output));
  }

  [[nodiscard]] const WindowAxis& along(int axis) const { return plan_.axes[axis].window; }
  /// The bytes of so many pixels along an axis. They may wrap, where a tap is so far off that it is never read.
  [[nodiscard]] Entry times(Index pixels, int axis) const {
    return static_cast<Entry>(pixels) * static_cast<Entry>(plan_.src_pitches[axis]);
  }

  const Walk& walk_ = plan_.spec.bands.walk;
  /// The bits of the rows in the filter's first plane.
  std::uint32_t first_planes_ = walk_.row_bits() / ((1U << walk_.plane_taps) - 1);
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_rolling_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                                       isa::SharedCode code) {
  return std::make_unique<RollingDriver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::depthwise
