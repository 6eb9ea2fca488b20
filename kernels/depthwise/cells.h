#pragma once

// How the source at one column of a sweep becomes cells. In one segment, on words, where `a` and `b` are two pixels and
// the numbers are channels:
//
//     interleaved     vector 0    [a0 b0] [a1 b1] [a2 b2] [a3 b3]      and vector 1 from a4 and b4, and so on
//     repeated        vector 0    [a0 a1] [a0 a1] [a0 a1] [a0 a1]      and [a2 a3] in the next channel step
//     picked          vector 0    [a0 a1] [a0 a1] [a0 a1] [a3 a4]      with groups of 3, by patterns in the weights
//
// Broadcast cells have the same inputs of one group in every lane: four as they lie, or two of those as words.

#include <vector>

#include "kernels/depthwise/format.h"
#include "kernels/output/access.h"

namespace qkiln::kernels::depthwise {

/// What the source is to a band.
struct BandSource {
  DataType type = DataType::u8;  ///< s8 has 128 added.
  int channels = 0;              ///< The band's outputs.
  int picked_bytes = 0;          ///< What a shuffle picks from: 16, unless a pixel has fewer channels.

  auto operator<=>(const BandSource&) const = default;
};

/// The first `count` pixels of a cell, which may be asked for in any order. The others have weights of 0.
struct Column {
  PixelAt pixel_at;
  int count = 1;
};

/// Makes the cells of as many of a band's vectors as share their loads.
class CellMaker {
 public:
  /// Receives a register of cells from each column, for one of the band's vectors. The last may overwrite them.
  using Take = FunctionRef<void(isa::VectorSpan cells, int channel_step, int vector, bool is_last)>;

  /// With so many, it makes any column in one go.
  static constexpr int ample_registers = 6;
  /// Flipping these makes an s8 source unsigned.
  [[nodiscard]] static isa::Address sign_bits(isa::Emitter& emit) { return emit.constant<std::uint8_t>(0x80); }

  /// It starts with the first of the `wanted` vectors. Only picked cells, or interleaved ones for a column at a time,
  /// can be made for part of a band.
  ///
  /// `band` points at the band's packed weights, and `first_channel` holds the number of its first output. Without
  /// that, the addresses of pixels include it, unless the band lists its sources.
  CellMaker(isa::Emitter& emit, const Format& format, const BandSource& source, Range wanted, isa::Scalar band,
            const std::optional<isa::Address>& first_channel);

  [[nodiscard]] int first_vector() const { return first_vector_; }
  [[nodiscard]] int vectors() const { return vectors_; }
  /// How many columns it can make at once. With more than one, it leaves a register free.
  [[nodiscard]] int most_columns() const;
  void make(std::span<const Column> columns, Take take) const;

 private:
  enum class Half { low, high };
  static constexpr std::array all_halves{Half::low, Half::high};

  [[nodiscard]] bool is_packed() const {
    return format_.order_of(source_.channels, emit_.target()) == LaneOrder::packed;
  }
  void interleave(const Column& column, Take take) const;
  /// For bytes. It holds the cells of all the columns and vectors before it hands out any.
  void interleave_all(std::span<const Column> columns, Take take) const;
  /// Interleaves the bytes of pixel `first` and the next, and appends a register for each of `halves`.
  void pair_up(const PixelAt& pixel_at, int first, int count, std::span<const Half> halves,
               std::vector<isa::Scoped<isa::Vector>>& pairs) const;
  /// These two finish the cells of some vectors, from the pairs of those halves: as words, and as bytes.
  void widen_pairs(std::vector<isa::Scoped<isa::Vector>> pairs, Range vectors, Take take) const;
  void join_pairs(std::span<const isa::Scoped<isa::Vector>> pairs, Range vectors, Take take) const;
  /// The shuffle that gives every lane the same cell, from this input of its segment on. If the lanes are so many
  /// `channels` of several groups, each takes that of its own group.
  [[nodiscard]] isa::Address repeating(int first_input, int channels = 1) const;
  void repeat(std::span<const Column> columns, Take take) const;
  /// Likewise for a band of under four vectors, which has its channels in natural order.
  void repeat_in_tail(std::span<const Column> columns, Take take) const;
  void broadcast(std::span<const Column> columns, Take take) const;
  void pick(std::span<const Column> columns, Take take) const;
  [[nodiscard]] isa::Address listed_source(int segment) const;
  /// Where in a pixel a segment's load starts. It holds until the next call.
  [[nodiscard]] isa::Address source_of(isa::Address pixel, int segment = 0) const;
  /// Leaves the bytes unsigned, and in the order that unpacking or the patterns need.
  void load(isa::Vector bytes, const isa::Address& pixel) const;
  void make_unsigned(isa::Vector bytes) const;

  isa::Emitter& emit_;
  const Format& format_;
  BandSource source_;
  int band_vectors_;
  int first_vector_;
  int vectors_;
  isa::Scalar band_;
  std::vector<isa::Scoped<isa::Scalar>> channels_;  ///< For each segment. If they are too few, the last is shared.
};

}  // namespace qkiln::kernels::depthwise
