#pragma once

#include "isa/emitter.h"

namespace qkiln::kernels {

/// Emits the integer rescales of s32 lanes, from `WideFields` in memory.
class WideMultiplier {
 public:
  enum class Lanes { differ, are_equal };

  WideMultiplier(isa::Emitter& emit, const isa::Address& fields, Lanes lanes = Lanes::differ)
      : emit_(emit), fields_(fields), lanes_(lanes) {}

  /// The two halves of double rounding. The first saturates.
  void shift_left(isa::Vector value) const;
  void multiply_rounding_twice(isa::Vector value) const;

  /// The two halves of shift-multiply-shift. A result beyond s32 comes out as at least 2^30 in size, which saturates
  /// any destination. The last form makes the negative ones INT32_MIN, for a leak that follows.
  void shift_right(isa::Vector value) const;
  void multiply(isa::Vector value) const;
  void multiply_keeping_minimum(isa::Vector value) const;

 private:
  enum class Ties { up, away };

  [[nodiscard]] isa::Address field(int number) const { return fields_ + number * emit_.vector_bytes(); }
  void shift(isa::Shift op, isa::Vector value, int counts_field) const;
  void limit_input(isa::Vector value) const;
  void multiply_and_shift(isa::Vector value, Ties ties) const;

  isa::Emitter& emit_;
  isa::Address fields_;
  Lanes lanes_;
};

}  // namespace qkiln::kernels
