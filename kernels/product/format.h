#pragma once

// The matrix product, or micro-kernel, behind all convolutions but the depthwise family's:
//
//     sum[pixel][channel] = bias[channel] + Σ source[pixel][k] * weight[channel][k]
//
// A tile of pixels by a panel of channels (MR x NR) stays in registers. Each dot step broadcasts four source bytes of
// each pixel to all lanes, and multiplies them with the panel's next vectors of weights, whose lanes are channels:
//
//     source of pixel p     | k0 k1 k2 k3 | k4 k5 k6 k7 | ...          step 0, step 1, ...
//                              \ broadcast
//     weights of step 0     | c0: k0..k3 | c1: k0..k3 | c2: k0..k3 | ...
//     sums of pixel p       |     c0     |     c1     |     c2     | ...
//
// A pixel's source is one or more runs of bytes, at offsets that the caller gives. For multiply.h the pixels lie at a
// constant pitch, and the direct family lists them.

#include <algorithm>
#include <compare>
#include <string_view>

#include "base/aligned.h"
#include "base/pages.h"
#include "isa/dot_product.h"

namespace qkiln::kernels::product {

enum class Arithmetic {
  /// The source is widened. Exact for any weights, on any target.
  words,
  /// Needs `Dot::fused`, and weights that fit in s8.
  bytes,
  /// Likewise for any weights: each channel's are shifted into s8. The kernel adds the shift times the sum of the
  /// pixel's source, which the field calls the row sum.
  shifted,
  /// For `Dot::paired`: each panel lists its own steps, which cannot saturate; see safe_steps.h and doubled_steps.h.
  listed,
  /// Likewise, with a mirror of the runs after them.
  mirrored,
  /// For `Dot::paired`, and weights within 127 of their zero point. Its steps are slower than listed ones, but there
  /// are no more than for `bytes`, so it wins where few pixels meet the weights.
  signed_bytes,
};

/// Of pixels whose offsets from each other are to fit in an instruction.
inline constexpr Index longest_pitch = Index{1} << 24;
inline constexpr int step_bytes = 4;
inline constexpr int long_step_lanes = isa::segment_bytes / step_bytes;

/// Where the runs of a window lie, among rows of staged pixels. A run is a row of the filter, or one tap of a dilated
/// row.
struct RunLayout {
  Index row_pitch = 0;
  Index planes = 1;
  Index row_runs = 1;
  Index tap_pitch = 0;  ///< From one run of a row to the next.

  auto operator<=>(const RunLayout&) const = default;

  /// Runs are numbered plane by plane, but the planes lie interleaved, so that moving on by a row keeps all of them at
  /// the same distances.
  [[nodiscard]] Index offset_of(Index run, Index runs) const {
    const Index row = run / row_runs;
    const Index plane_rows = runs / row_runs / planes;
    return (row % plane_rows * planes + row / plane_rows) * row_pitch + run % row_runs * tap_pitch;
  }
};

/// How a matrix of weights is packed, and so how each pixel's source must lie.
///
/// Panels follow each other, each as [step][vector][lane][4 bytes]. Steps that are not listed walk each run from its
/// start, and the last is moved back so that it reads nothing beyond the end. A `shifted` panel starts with its
/// shifts, as s32. A listed one starts with s32 too, padded to whole vectors: how many bytes they take, and then
/// for the doubled steps and for the single ones in turn: where from the pixel's start each reads, and -1.
struct Format {
  Arithmetic arithmetic = Arithmetic::words;
  Index runs = 1;
  Index run_bytes = 0;
  /// Only listed steps, which hold their own offsets, fix the pitch of the rows. Without it they have one run, and its
  /// mirror follows it. With it, pixels may overlap, and the mirrors lie halfway between rows:
  ///
  ///     | row 0 ..|.........| row 1 ..|.........| row 2 ..| mirror 0|.........| mirror 1|.........| mirror 2|
  RunLayout layout{};
  int panel_vectors = 1;
  /// For steps that are not listed: whether each run ends with the sums of its weights, as s32. Those then take the
  /// place of the whole filter's, for a kernel that leaves some runs out.
  bool sums_runs = false;
  /// For words, bytes and shifted weights, and a panel of one vector: more than 1 makes the steps long; see
  /// long_steps.h.
  int channel_lanes = 1;

  auto operator<=>(const Format&) const = default;

  [[nodiscard]] isa::Operands operands() const {
    if (arithmetic == Arithmetic::signed_bytes) return isa::Operands::signed_bytes;
    if (is_listed()) return isa::Operands::doubled_bytes;
    return arithmetic == Arithmetic::words ? isa::Operands::words : isa::Operands::bytes;
  }
  [[nodiscard]] bool is_listed() const {
    return arithmetic == Arithmetic::listed || arithmetic == Arithmetic::mirrored;
  }
  [[nodiscard]] bool has_layout() const { return layout.row_pitch > 0; }
  [[nodiscard]] bool has_tap_runs() const { return layout.row_runs > 1; }
  [[nodiscard]] Index rows() const { return runs / layout.row_runs; }
  /// From the start of a row's first run to the end of its last.
  [[nodiscard]] Index row_span() const { return (layout.row_runs - 1) * layout.tap_pitch + run_bytes; }
  [[nodiscard]] int panel_channels(const isa::Target& target) const { return panel_vectors * target.lanes(); }
  /// Where the mirror starts; 0 for none.
  [[nodiscard]] Index mirror_offset(const isa::Target& target) const {
    if (arithmetic != Arithmetic::mirrored) return 0;
    return has_layout() ? rows() * layout.row_pitch - layout.row_pitch / 2 : round_up(run_bytes, target.vector_bytes);
  }

  // The rest is for steps that are not listed.

  [[nodiscard]] bool has_long_steps() const { return channel_lanes > 1; }
  /// The bytes of a run that a step takes.
  [[nodiscard]] int step_length() const { return channel_lanes * step_bytes; }
  [[nodiscard]] Index steps_per_run() const { return ceil_div(run_bytes, step_length()); }
  [[nodiscard]] Index step_offset(Index step) const {
    return std::min(step * step_length(), std::max<Index>(run_bytes - step_length(), 0));
  }
  /// Of a step's weights, in a panel of so many channels.
  [[nodiscard]] int step_vectors(const isa::Target& target, Index channels) const {
    return static_cast<int>(ceil_div(channels * channel_lanes, target.lanes()));
  }
};

/// The dot steps of each output. Listed ones are an average, from a sample.
struct StepCount {
  double all = 0;
  double doubled = 0;
};

[[nodiscard]] std::string_view to_string(Arithmetic arithmetic);

/// The most pixels whose sums fit in registers, beside a step's operands and `spare` for the output stage. The steps
/// may hold some `constants` too.
[[nodiscard]] int tile_pixels(const isa::Target& target, isa::Operands operands, int vectors, int spare,
                              int constants = 0);

/// The width of panel that needs the fewest loads for this many output channels. If the pixels that meet the weights
/// together are few, one tile holds them all.
[[nodiscard]] int best_panel_vectors(const isa::Target& target, isa::Operands operands, Index outputs,
                                     Index all_pixels = INT64_MAX);

/// For each of those steps, on average.
[[nodiscard]] double step_cycles(const isa::Target& target, const Format& format, const StepCount& steps);
[[nodiscard]] inline double wasted_pixels(const isa::Target& target, const Format& format) {
  const isa::ProductTuning& tuning = target.tuning.product;
  if (!format.is_listed()) return tuning.last_tile_waste;
  return format.panel_vectors > 1 ? tuning.wide_listed_last_tile_waste : tuning.listed_last_tile_waste;
}

/// Whether, at this pitch, a tile's pixels fall into a few sets of the cache.
[[nodiscard]] inline bool crowds_cache(const isa::Target& target, Index pitch) {
  return crowding_of(pitch) >= target.tuning.crowded_pitch;
}
[[nodiscard]] inline Index spread_pitch(const isa::Target& target, Index pitch) {
  return crowds_cache(target, pitch) ? pitch + cache_line : pitch;
}
/// Of pixels that hold one run each, and no mirror.
[[nodiscard]] inline Index run_room(const Format& format, const isa::Target& target) {
  return spread_pitch(target, round_up(format.run_bytes, step_bytes));
}
/// Likewise, with the mirror if that follows the run.
[[nodiscard]] inline Index staged_pitch(const Format& format, const isa::Target& target) {
  const bool holds_mirror = format.arithmetic == Arithmetic::mirrored && !format.has_layout();
  return holds_mirror ? spread_pitch(target, 2 * format.mirror_offset(target)) : run_room(format, target);
}

/// A pixel that lies at no constant pitch from the others. Its sums are its destination while they accumulate.
struct ListedPixel {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  const std::byte* residual = nullptr;
};

}  // namespace qkiln::kernels::product
