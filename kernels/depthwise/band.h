#pragma once

// A line of one band is computed in one of three orders. The first two make a cell once for all the sums that are in
// registers, and skip sweeps that lie wholly in the padding.
//
//     tiles      Some neighbouring outputs take one sweep after another. The cells of the halo are made again for the
//                next tile. It takes any filter, and finds its pixels in a table. unpadded_ends.h has a shortcut.
//     rolling    Each column passes once, with all its sweeps. When an output has had its last, it is stored, and its
//                registers begin another. All the outputs that a column meets must fit in registers. It computes its
//                addresses, as walk.h describes. Where a band's sums would not fit, it rolls in *passes* of a few
//                vectors each, as outlet.h describes.
//     cropped    For atrous filters and tiny images, where outputs share few cells and many lie in the padding. It
//                has no table: a streak of kernels/regions.h takes only the cells of a list.

#include "kernels/depthwise/multiply.h"

namespace qkiln::kernels::depthwise {

/// What they need of the loop over the bands.
struct Band {
  isa::Emitter& emit;
  const MultiplySpec& spec;
  const OutputStage& stage;
  isa::Scalar weights;
  // Variables, for the start of the line.
  isa::Address first_channel;
  isa::Address dst;
  isa::Address residual;

  [[nodiscard]] int vectors() const { return ceil_div(spec.band.channels, emit.lanes()); }
  /// Of a vector of weights, from an index of the format's.
  [[nodiscard]] Index offset_of(Index index, Index vector = 0) const {
    return (index * vectors() + vector) * emit.vector_bytes();
  }
  [[nodiscard]] bool has_residual() const { return spec.output.has_residual(); }
  [[nodiscard]] Tile sums(int pixels) const {
    return {emit, pixels, spec.band.channels, spec.format.order_of(spec.band.channels, emit.target()), spec.unstored};
  }
  [[nodiscard]] CellMaker cell_maker(int first_vector) const {
    return {emit, spec.format, spec.band, {first_vector, vectors()}, weights, first_channel};
  }

  /// From memory, they would double the loads of an s8 source.
  void hold_sign_bits(isa::Invariants& invariants) const {
    if (spec.band.type == DataType::s8) invariants.hold_vector(CellMaker::sign_bits(emit));
  }
  void fetch(const isa::Address& source) const {
    emit.prefetch(source);
    if (spec.fetches_band_end) emit.prefetch(source + (spec.band.channels - 1));
  }
  /// Moves the weights and the output stage to a later band or an earlier one.
  void move_by(int bands) const;
  /// Moves to each of so many bands from this one on, and then back.
  void for_each_of(int bands, FunctionRef<void(int band)> body) const;
  /// Adds what a sweep in the padding would have: the zero point times the sums of its weights.
  void add_skipped(const Tile& sums, const isa::Address& weight_sums) const;
  /// Stores a tile, and moves these variables past it.
  void finish(const Tile& sums, const isa::Address& next_dst, const isa::Address& next_residual) const;
};

void emit_tiles(const Band& band);
/// For one band, or two that take turns.
void emit_rolling(const Band& first, int bands);
void emit_cropped(const Band& band);

}  // namespace qkiln::kernels::depthwise
