#pragma once

// How a convolution's values lie in memory for the generated output stage. Every field is one vector wide.

#include "kernels/convolution.h"
#include "kernels/output/tile.h"

namespace qkiln::kernels {

/// The fields of a multiplication with a 64-bit product and a rounding shift. A 64-bit field takes two vectors: one for
/// the even lanes, and the next for the odd.
struct WideFields {
  static constexpr int multiplier = 0;
  static constexpr int addend = 2;  ///< For rounding, plus 2^63 so that a logical shift will do.
  static constexpr int shift = 4;
  static constexpr int excess = 6;  ///< What the 2^63 adds to the result.
  /// The inputs between which nothing overflows: the left shift of double rounding, or else the result.
  static constexpr int lowest_input = 7;
  static constexpr int highest_input = 8;
  static constexpr int first_shift = 9;  ///< 2^left shift for double rounding, or else the count of the pre-shift.
  static constexpr int tie = 10;  ///< What a negative input takes off the addend, so that ties go away from zero.
  static constexpr int count = 12;
};

/// In their place, for double rounding that shifts right by some `n` of 1 or more, and sums below 2^29 in size. Four
/// times such a sum fits a lane, and the high word `g` of its product has one bit more than the first rounding keeps.
/// So both roundings are `(g + 1 + 2^n) >> (n + 1)`. A negative `g` takes 2 less, which sends ties away from zero.
struct HighWordFields {
  static constexpr int multiplier = 0;
  static constexpr int addend = 2;
  static constexpr int shift = 3;

  static constexpr int scale_bits = 2;
  static constexpr Index most_sum = INT32_MAX >> scale_bits;
};

/// A slope of at most 1 needs no 64 bits once its input is kept from going far beyond the destination's range, unless
/// it has many bits and is tiny. To 8 bits, all of 31 bits fit from 1/128 on.
struct ShortSlopeFields {
  static constexpr int multiplier = 0;      ///< Scaled to the shift; 0 for any other slope.
  static constexpr int low_multiplier = 1;  ///< Its further `low_bits`. Unless 0, they take a second product.
  static constexpr int lowest_input = 2;
  static constexpr int count = 3;

  static constexpr int low_bits = 15;

  [[nodiscard]] static int shift(DataType destination) { return 30 - 8 * size_of(destination); }
};

/// The record of each vector of output channels.
struct ChannelFields {
  static constexpr int bias = 0;  ///< With every constant part of the sum folded in.
  static constexpr int multiplier = 1;
  /// Bounds before the zero point is added: f32 for `Rescale::floating`, else s32.
  static constexpr int min = 2;
  static constexpr int max = 3;
  static constexpr int float_bias = 4;
  static constexpr int weight_sum = 5;  ///< For `Rescale::dynamic`, whose zero point cannot be folded into the bias.
  static constexpr int wide = 4;

  [[nodiscard]] static constexpr int count(Rescale rescale) {
    if (rescale == Rescale::none) return 1;
    return rescale == Rescale::floating || rescale == Rescale::dynamic ? weight_sum + 1 : wide + WideFields::count;
  }
};

/// The one record for all channels. Its flags let the code skip work that these values do not need, so that values stay
/// out of the spec.
struct SharedFields {
  static constexpr int has_float_bias = 0;
  static constexpr int has_bounds = 1;
  static constexpr int has_extras = 2;  ///< Either of those.
  static constexpr int shifts_first = 3;
  static constexpr int has_high_words = 4;   ///< Whether the channels have `HighWordFields`.
  static constexpr int keeps_negatives = 5;  ///< Whether a rescaled value below 0 can be told from 0 in the end.
  static constexpr int zero_point = 6;       ///< Words for an 8-bit destination, else s32.
  /// Bounds for all channels: stored bytes, or for s16 the s32 before the zero point is added.
  static constexpr int min = 7;
  static constexpr int max = 8;
  static constexpr int leaky = 9;  ///< The slope, or `WideFields`.
  static constexpr int short_slope = leaky + WideFields::count;
  static constexpr int table = short_slope + ShortSlopeFields::count;  ///< An `isa::ByteTable`.
};

/// The records, as generated code reaches them.
struct Records {
  isa::Emitter& emit;
  Rescale rescale;
  isa::Scalar channel_values;  ///< Points at the record of a tile's first vector.
  isa::Scalar shared_values;

  [[nodiscard]] isa::Address field(int vector, int number) const {
    return at(channel_values, (vector * ChannelFields::count(rescale) + number) * emit.vector_bytes());
  }
  [[nodiscard]] isa::Address shared(int number) const { return at(shared_values, number * emit.vector_bytes()); }
  /// Combines each register of a tile with its channels' field.
  void apply(isa::Op op, const Tile& tile, int number) const {
    for (int vector = 0; vector < tile.vectors(); ++vector) {
      emit.apply_to_all(op, tile.column(vector), field(vector, number));
    }
  }
};

}  // namespace qkiln::kernels
