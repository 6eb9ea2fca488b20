#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/depthwise/cells.h"
#include "kernels/depthwise/line_cost.h"
#include "kernels/depthwise/unpadded_ends.h"
#include "kernels/depthwise/walk.h"
#include "kernels/lookahead/streams.h"
#include "kernels/output/stage.h"

namespace qkiln::kernels::depthwise {

/// The longest stride whose new rows are fetched, along each of the two outer axes.
inline constexpr Index most_fetched_stride = 2;
/// Rows that the next line reads for the first time, and then zeros.
using RowsAhead = std::array<int, most_fetched_stride * most_fetched_stride>;

struct MultiplySpec {
  Format format{};
  BandSource band{};
  Schedule schedule = Schedule::tiles;
  Index stride = 1;  ///< Entries from one output to the next.
  RowsAhead rows_ahead{};
  bool fetches_band_end = false;  ///< Whether they are fetched at the band's last channel too.
  OutputSpec output{};
  int unstored = 0;  ///< The band's first channels, which another band stores.

  // For tiles, with a table or cropped.
  int tile_pixels = 0;
  std::uint32_t tile_widths = 0;  ///< Bit `n` is set if a line may need a tile of `n` pixels.
  Index table_pitch = 0;
  UnpaddedEnds ends{};

  // For `Schedule::rolling`.
  Walk walk{};
  int pass_vectors = 0;      ///< 0 if a band rolls whole.
  bool pairs_bands = false;  ///< Whether two bands take turns at each output.

  auto operator<=>(const MultiplySpec&) const = default;

  [[nodiscard]] Index entries_for(Index outputs) const { return (outputs - 1) * stride + format.taps; }
};

/// The address of a pixel, or of the padding.
using Entry = std::uintptr_t;
inline constexpr Index entry_bytes = sizeof(Entry);

/// A cell of all the outputs of a streak.
struct ListedCell {
  struct Pixel {
    Entry first = 0;
    Index pitch = 0;  ///< From one output to the next; 0 in the padding.
  };

  std::array<Pixel, 4> pixels{};
  Index weight_index = 0;
};

struct MultiplyArguments {
  Index pixels = 0;
  Index bands = 0;
  Index first_channel = 0;
  const std::byte* weights = nullptr;
  std::int32_t src_zero_point = 0;
  std::uint32_t padding_cell = 0;  ///< The zero point in each of a lane's elements.

  std::byte* dst = nullptr;
  Index dst_pitch = 0;
  const std::byte* residual = nullptr;
  Index residual_pitch = 0;
  StageArguments stage{};
  Lookahead* lookahead = nullptr;

  // For `Schedule::tiles`.
  const Entry* table = nullptr;         ///< At the line's first row.
  const std::int32_t* skips = nullptr;  ///< Whether each sweep lies wholly in the padding.
  Index fetches_ahead = 0;              ///< 1 to fetch the spec's `rows_ahead`, which the table must then have.

  // For `Schedule::rolling`.
  Entry origin = 0;  ///< Where the first tap of the first output would lie if there were no padding.
  Entry padding = 0;
  std::array<Entry, 3> tap_pitches{};  ///< Along the planes, the lines and the columns.
  /// From `bands`, since a loop over pairs has no register left to count them in.
  Index pairs = 0;
  Index has_odd_band = 0;
  Index state = 0;              ///< See `Walk`.
  std::byte* parked = nullptr;  ///< Room for the sums of one band of the line, if it rolls in passes.

  // For `Schedule::cropped`. The cells that lie wholly in the padding come first, and either count may be 0.
  const ListedCell* cells = nullptr;
  Index padding_cells = 0;
  Index image_cells = 0;
};

/// Emits a function that computes one line of outputs for each of some bands.
void emit_multiply(isa::Emitter& emit, isa::Entry<MultiplyArguments> entry, const MultiplySpec& spec);

}  // namespace qkiln::kernels::depthwise
