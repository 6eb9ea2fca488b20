#pragma once

// The depthwise family takes filters whose groups are so small that a vector's lanes belong to several:
//
//     dst[pixel][output] = Σ src[pixel + tap][inputs of the output's group] * weight[output][tap][input]
//
// It also takes groups of a few vectors, for which staging would cost too much. The source is loaded where it
// lies, arranged for the dot product in registers, and fed to every output of the tile that needs it. Tiles have a
// table with the address of each input pixel, or of the padding. The field calls that an indirection buffer.
//
// | Term  | Meaning |
// |-------|---------|
// | line  | Outputs that are neighbours along the inner axis |
// | row   | The taps of the filter along that axis, and the input pixels that they read for a line |
// | cell  | A lane's source in one dot step: its channel in several pixels, or several channels of its group |
// | sweep | Rows that are multiplied together, by sliding along them once |
// | shift | How far into its first cell an output's window starts. The weights are packed once for each |
// | band  | The output channels that are in registers at once |
// | tail  | The last band, if the outputs are no whole number of them |
// | pass  | Some of a band's vectors, which roll along a line by themselves |
// | box   | A few lines, or a stretch of each. They share a table. A stripe is a box of all upright lines |
//
// On words, a 3x3 filter takes five steps. One sweep pairs two rows, and the last row pairs with itself:
//
//     rows a and b    cells       [a0 b0] [a1 b1] [a2 b2] [a3 b3]        row c    [c0 c1] [c2 c3]
//                     output 0    [w0 w3] [w1 w4] [w2 w5]                         [w6 w7] [w8  0]    shift 0
//                     output 1            [w0 w3] [w1 w4] [w2 w5]                 [ 0 w6] [w7 w8]    shift 1
//
// Rows are numbered with the outermost axis changing fastest, so that the next line's rows follow on in the table.
// band.h has the three orders in which the steps are taken.

#include <algorithm>
#include <array>
#include <compare>

#include "isa/dot_product.h"
#include "kernels/output/tile.h"
#include "kernels/packing.h"

namespace qkiln::kernels::depthwise {

/// How cells are made from the source; see cells.h.
enum class Cells {
  /// Output channel `c` reads input channel `c`, so pixels are interleaved.
  interleaved,
  /// Groups of 4, 8 or 16 have as many outputs as inputs, so each segment reads only its own bytes.
  repeated,
  /// Groups of one or more whole bands, whose lanes all read the same bytes.
  broadcast,
  /// All lanes of a vector pick their bytes from the same 16 input channels, by a pattern.
  picked,
  /// Likewise, with 16 channels for each segment of the vector.
  picked_by_segment,
};

struct Sweep {
  Index count = 0;  ///< Of sweeps with this shape.
  /// A cell takes one pixel from each of several rows, or several from one.
  int rows = 1;
  int columns = 1;
  int shifts = 1;   ///< Cells start at the multiples of this.
  Index steps = 0;  ///< Cells that an output reads along the row.

  auto operator<=>(const Sweep&) const = default;

  /// Where a cell starts, for an output whose window starts at column `start`.
  [[nodiscard]] Index column_of(Index start, Index step) const { return start - start % shifts + step * columns; }
};

/// The packed weights are the bands. Each has, with a vector for each of the band's:
///
///     if it lists its sources     the first input channel at each, as `Index`
///     if its cells are picked     the patterns
///     for each sweep              the sum of its weights, as s32; the weights, as [step][shift][channel step]
struct Format {
  Cells cells = Cells::interleaved;
  isa::Operands operands = isa::Operands::words;
  std::array<int, 3> axes{0, 1, 2};  ///< The spatial axes, from outermost to inner.
  Index taps = 1;                    ///< In a row.
  int group_inputs = 1;
  int band_vectors = 1;
  int band_channels = 0;  ///< They fill the vectors, unless the band is a group of its own.
  int overlap = 0;        ///< Channels that the tail shares with the band before it.
  /// Those that fill their cells with rows, and one for the rows that are left.
  std::array<Sweep, 2> sweeps{};

  auto operator<=>(const Format&) const = default;

  [[nodiscard]] bool is_picked() const { return cells >= Cells::picked; }
  /// Whether lines follow another axis than the width.
  [[nodiscard]] bool crosses_rows() const { return axes[2] != 2; }
  [[nodiscard]] bool interleaves_bytes() const {
    return cells == Cells::interleaved && operands == isa::Operands::bytes;
  }
  /// If not, a band's inputs start where its outputs do.
  [[nodiscard]] bool lists_sources() const { return cells >= Cells::broadcast; }
  /// The tail's channels, or 0.
  [[nodiscard]] int tail_of(Index outputs) const { return static_cast<int>(outputs % band_channels) + overlap; }
  [[nodiscard]] Range channels_of(Index band, Index outputs) const {
    const Index first = band * band_channels;
    return first + band_channels <= outputs ? Range{first, first + band_channels}
                                            : Range{outputs - tail_of(outputs), outputs};
  }
  /// What threads share out. A tail goes with a band that it overlaps, so that no two write the same output.
  [[nodiscard]] Index panels_for(Index outputs) const {
    return ceil_div(outputs, band_channels) - (overlap > 0 ? 1 : 0);
  }
  /// In all bands.
  [[nodiscard]] Index vectors_for(Index outputs, const isa::Target& target) const {
    return outputs / band_channels * band_vectors + ceil_div(tail_of(outputs), target.lanes());
  }
  [[nodiscard]] LaneOrder order_of(Index channels, const isa::Target& target) const {
    return !lists_sources() && can_be_packed(channels, target.lanes()) ? LaneOrder::packed : LaneOrder::natural;
  }
  /// Dot steps that a group's input channels take, and pixels in a cell. One of the two is 1.
  [[nodiscard]] int channel_steps() const { return ceil_div(group_inputs, dot_depth(operands)); }
  [[nodiscard]] int cell_pixels() const { return group_inputs == 1 ? dot_depth(operands) : 1; }
  /// Those that the fullest cell has weights for.
  [[nodiscard]] int most_cell_pixels() const {
    return sweeps[0].count > 0 ? cell_pixels()
                               : sweeps[1].rows * static_cast<int>(std::min<Index>(sweeps[1].columns, taps));
  }
  /// Places in the source from which a vector's lanes pick.
  [[nodiscard]] int sources_per_vector(const isa::Target& target) const {
    return cells == Cells::picked_by_segment ? target.vector_bytes / isa::segment_bytes : 1;
  }

  // These count from the start of a band or a sweep, in units of the band's width.
  [[nodiscard]] static Index pattern_index(int channel_step, int pixel) { return 1 + channel_step + pixel; }
  [[nodiscard]] Index first_sweep_index() const {
    if (is_picked()) return pattern_index(channel_steps() - 1, cell_pixels());
    return lists_sources() ? 1 : 0;
  }
  [[nodiscard]] Index weight_index(const Sweep& sweep, Index step, Index shift = 0, int channel_step = 0) const {
    return 1 + (step * sweep.shifts + shift) * channel_steps() + channel_step;
  }
  [[nodiscard]] Index sweep_size(const Sweep& sweep) const { return weight_index(sweep, sweep.steps); }
  [[nodiscard]] Index rows() const { return sweeps[0].count * sweeps[0].rows + sweeps[1].count * sweeps[1].rows; }
  /// For taps along the first two axes.
  [[nodiscard]] Index row_of(const Window& window, Index plane, Index line) const {
    return line * window[axes[0]].kernel + plane;
  }
  /// These four number the sweeps through both shapes.
  [[nodiscard]] Index sweep_count() const { return sweeps[0].count + sweeps[1].count; }
  [[nodiscard]] Index sweep_of(Index row) const { return row / sweeps[0].rows; }
  [[nodiscard]] const Sweep& shape_of(Index sweep) const { return sweeps[sweep < sweeps[0].count ? 0 : 1]; }
  [[nodiscard]] Index index_of(Index sweep) const { return first_sweep_index() + sweep * sweep_size(sweeps[0]); }
  /// These two are for each output.
  [[nodiscard]] Index cell_count() const {
    return sweeps[0].count * sweeps[0].steps + sweeps[1].count * sweeps[1].steps;
  }
  [[nodiscard]] Index steps() const { return cell_count() * channel_steps(); }
  [[nodiscard]] Index band_size() const {
    return first_sweep_index() + sweeps[0].count * sweep_size(sweeps[0]) + sweeps[1].count * sweep_size(sweeps[1]);
  }
};

[[nodiscard]] Offer<Format> choose_format(const WeightReader& weights, const isa::Target& target);
[[nodiscard]] PackedBlock pack(const Format& format, const WeightReader& weights, const isa::Target& target);

/// Where a tap lies among the cells of an output, with a shift.
struct TapPlace {
  TapPlace(const Format& format, const Window& window, Index tap, int shift = 0);

  Index cell = 0;          ///< Counts through all sweeps.
  Index pixel = 0;         ///< Of the cell.
  Index weight_index = 0;  ///< Of the first channel step.
  int shifts = 1;          ///< That its sweep has.
};

/// Whether the source is small enough to be read in another order than row by row.
[[nodiscard]] bool may_cross_rows(const Filter& filter, Index batch, const isa::Target& target);

/// The input channels that some consecutive outputs read.
[[nodiscard]] Range inputs_of(const Filter& filter, Index first_output, int count);

/// A spatial axis, as the generated code sees it: a run of *entries*, which are the pixels that windows read.
///
/// The code knows no dilation. Outputs that lie `spacing` apart read only every `dilation`-th input, so they
/// are an undilated problem of their own: a strand. With a dilation of 2:
///
///     output   0 1 2 3 4 5 6 7 8
///     strand   0 1 0 1 0 1 0 1 0
///
/// Where strands would be slower, there are none, and each output has entries of its own for all its taps.
struct CompactAxis {
  static constexpr Index no_strands = INT64_MAX;

  CompactAxis() = default;
  CompactAxis(const WindowAxis& axis, Index least_strand);

  WindowAxis window{};
  Index spacing = 1;
  Index stride = 1;  ///< Entries from one output to the next. Pixels that no window reads have none.

  [[nodiscard]] Index longest_strand() const { return ceil_div(window.output, spacing); }
  [[nodiscard]] Index shortest_strand() const { return window.output / spacing; }
  /// The most that read one entry.
  [[nodiscard]] Index outputs_under_way() const { return ceil_div(window.kernel, stride); }
  /// Those of an output that lie in the padding, on either side of the image.
  [[nodiscard]] Index taps_before(Index output) const { return window.taps_inside(output).begin; }
  [[nodiscard]] Index taps_after(Index output) const { return window.kernel - window.taps_inside(output).end; }
  /// The columns that lie there in every strand.
  [[nodiscard]] Index always_before() const { return taps_before(spacing - 1); }
  [[nodiscard]] Index always_after() const { return taps_after(window.output - spacing); }
  [[nodiscard]] Index entries_for(Index outputs) const { return (outputs - 1) * stride + window.kernel; }
};

}  // namespace qkiln::kernels::depthwise
