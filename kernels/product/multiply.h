#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/lookahead/streams.h"
#include "kernels/output/stage.h"
#include "kernels/product/step.h"

namespace qkiln::kernels::product {

/// Products that take several calls keep their sums in memory in between.
enum class Task {
  /// From the bias to the outputs, which lie at a constant pitch.
  multiply,
  /// Adds products and their compensation to sums at listed addresses. The two vectors of a `ChannelSum` precede each
  /// panel.
  accumulate,
  /// Takes such sums as its source, adds the bias, and stores outputs at listed addresses. It reads no weights.
  finish,
};

/// In bytes, from one product of a batch to the next.
struct BatchPitches {
  Index src = 0;
  Index dst = 0;

  auto operator<=>(const BatchPitches&) const = default;
};

struct MultiplySpec {
  Format format{};
  Task task = Task::multiply;
  Index pixel_pitch = 0;  ///< Source bytes from one pixel to the next.
  int channels = 0;       ///< In each panel.
  /// Without one, the bare products are stored as s32, and there is no bias.
  std::optional<OutputSpec> output{};
  /// For bare products: a call takes a batch of them, since small ones would not hide a call each.
  std::optional<BatchPitches> batch{};
  /// Bit `n` asks for a tile of `n` pixels, beside the whole one and some lower ones. Each tile reads all the weights.
  std::uint32_t extra_heights = 0;
  int most_pixels = 0;          ///< In a tile, unless it is 0.
  bool streams_weights = true;  ///< See `WeightFetcher`.
  bool fetches_ahead = false;   ///< Whether each step also asks for some of `MultiplyArguments::ahead`.

  auto operator<=>(const MultiplySpec&) const = default;

  /// In a whole tile.
  [[nodiscard]] int pixels(const isa::Target& target) const;
};

struct MultiplyArguments {
  const std::byte* src = nullptr;
  const Index* run_offsets = nullptr;  ///< From a pixel's start, for each run. Unused with a single run.
  Index pixels = 0;
  Index panels = 0;
  const std::byte* weights = nullptr;
  Ahead ahead{};

  std::byte* dst = nullptr;
  Index dst_pitch = 0;
  const std::byte* residual = nullptr;
  Index residual_pitch = 0;
  StageArguments stage{};
  Lookahead* lookahead = nullptr;
  const Affine* row_sources = nullptr;  ///< If the output stage scales rows.

  // If the spec has a batch.
  Index batch = 0;
  Index weights_pitch = 0;

  // For listed addresses, in place of the destination and the residual.
  const ListedPixel* outputs = nullptr;
  Index channel_offset = 0;  ///< Bytes to add to their addresses.
  std::int32_t src_zero_point = 0;
};

/// Emits a function that, for each tile of pixels, passes over the panels.
void emit_multiply(isa::Emitter& emit, isa::Entry<MultiplyArguments> entry, const MultiplySpec& spec);
/// Emits one for a group's whole panels and one for its last, each unless it has 0 channels.
void emit_panels_and_tail(isa::Emitter& emit, isa::Entry<MultiplyArguments> panels, isa::Entry<MultiplyArguments> tail,
                          MultiplySpec spec, int tail_channels);

}  // namespace qkiln::kernels::product
