#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "isa/assembler.h"
#include "qkiln/types.h"

namespace qkiln::isa {

/// Operations on two vectors, named for the type of their lanes. Those that move data (pack, interleave, shuffle) work
/// within each 16-byte segment of a vector.
enum class Op {
  add_i16,
  add_i32,
  add_i64,
  subtract_i8,
  subtract_i16,
  subtract_i32,
  subtract_i64,
  subtract_saturating_i8,
  add_saturating_i16,
  multiply_i32,
  multiply_even_i32,  ///< The even lanes, to 64 bits.
  dot_i16,            ///< The sum of each two products, in 32 bits.
  dot_u8_i8,          ///< The sum of each two products, saturated to 16 bits.
  min_u8,
  max_u8,
  min_i8,
  max_i8,
  min_u16,
  min_i32,
  max_i32,
  bit_and,
  bit_or,
  bit_xor,
  bit_not_and,  ///< `~a & b`.
  pack_i32_to_i16,
  pack_i32_to_u16,
  pack_i16_to_i8,
  pack_i16_to_u8,
  interleave_low_8,
  interleave_high_8,
  interleave_low_16,
  interleave_high_16,
  interleave_low_32,
  interleave_high_32,
  interleave_low_64,
  interleave_high_64,
  shuffle_bytes,  ///< `a[b]`, or 0 where `b` is negative.
  add_f32,
  subtract_f32,
  multiply_f32,
  divide_f32,
  min_f32,  ///< `a < b ? a : b`.
  max_f32,  ///< `a > b ? a : b`.
};

enum class Comparison { greater_i32, less_f32, ordered_f32 };

enum class Unary {
  i32_to_f32,
  round_to_i32,     ///< To nearest even. NaN and overflow give INT32_MIN.
  truncate_to_i32,  ///< Likewise, towards zero.
  round_f32,
  truncate_f32,
  floor_f32,
  absolute_i32,
};

enum class Shift { left_16, left_32, right_u32, right_i32, left_64, right_u64 };

enum class Parity { even, odd };

/// The 32 bits at an address, in every lane. It borrows a register unless the instruction can broadcast by itself.
struct Broadcast {
  Address from;
  bool operator==(const Broadcast&) const = default;
};

/// A register, a whole vector in memory that is aligned to its size, or a broadcast.
using Operand = std::variant<Vector, Address, Broadcast>;

/// Bytes in the part of a vector within which data moves cheaply.
inline constexpr int segment_bytes = 16;

/// One vocabulary of vector operations for all targets. Any operand may be the destination too.
///
/// Some operations borrow up to two vector registers on targets that lack an instruction.
class Emitter : public Assembler {
 public:
  using Assembler::Assembler;
  using Assembler::load;
  using Assembler::move;
  using Assembler::store;

  [[nodiscard]] int segments() const { return vector_bytes() / segment_bytes; }
  /// If not, a result that is only the second operand borrows a register.
  [[nodiscard]] bool has_three_operands() const { return target().encoding != Encoding::legacy; }

  void apply(Op op, Vector result, Vector a, const Operand& b);
  void apply(Op op, Vector value, const Operand& b) { apply(op, value, value, b); }
  /// It borrows a register where the instruction would need its operand aligned.
  void apply_unaligned(Op op, Vector value, const Address& b);
  void apply(Unary op, Vector result, Vector a);
  void apply(Unary op, Vector value) { apply(op, value, value); }
  void apply(Shift op, Vector result, Vector a, int bits);
  void apply(Shift op, Vector value, int bits) { apply(op, value, value, bits); }
  /// Shifts each lane by its own count, which is as wide as the lane. For `right_i32` and `right_u64`.
  void shift_each(Shift op, Vector value, const Address& counts);
  /// Likewise where all the counts are equal, which is far cheaper on a target that has no shift per lane.
  void shift_all(Shift op, Vector value, const Address& counts);

  /// The same operation on each of the values, with the operand loaded once.
  void apply_to_all(Op op, VectorSpan results, VectorSpan values, const Operand& b);
  void apply_to_all(Op op, VectorSpan values, const Operand& b) { apply_to_all(op, values, values, b); }

  /// The result takes a vector register on a target without mask registers.
  [[nodiscard]] Scoped<Mask> compare(Comparison comparison, const Operand& a, const Operand& b);
  /// `result = mask ? if_set : otherwise`, lane by lane.
  void select(Vector result, Mask mask, const Operand& if_set, Vector otherwise);
  void zero_unless(Mask mask, Vector value);
  /// Leaves the magnitudes of signed bytes. Their signs serve only `signed_dot`.
  [[nodiscard]] Scoped<Mask> take_signs(Vector bytes);
  /// The sum of each two products of those bytes and weights above -128, in 16 bits. `result` is no operand.
  void signed_dot(Vector result, Vector magnitudes, Mask signs, const Operand& weights);
  /// The vector registers that the signs take and that it borrows.
  [[nodiscard]] static int signed_dot_registers(const Target& target) {
    return target.encoding == Encoding::legacy ? 2 : 1;
  }
  /// Each lane of this parity takes the other lane of its pair in `from`, which may be overwritten.
  void fill_lanes(Parity parity, Vector value, Vector from);

  void move(Vector to, const Operand& from);
  void zero(Vector value);
  /// Lane `i` takes lane `source_of(i)`, across segments. It loads no pattern if all segments move alike.
  void permute(Vector result, Vector a, FunctionRef<int(int)> source_of);
  void permute(Vector value, FunctionRef<int(int)> source_of) { permute(value, value, source_of); }

  /// `value = value * factor + addend`, rounded once, for finite results. `value` holds integers of at most 16 bits.
  void fused_multiply_add(Vector value, const Operand& factor, const Operand& addend);
  /// If not, it takes some 40 instructions.
  [[nodiscard]] bool fuses_multiply_add() const { return target().encoding != Encoding::legacy; }
  /// The most registers that it borrows.
  [[nodiscard]] static int multiply_add_registers(const Target& target) {
    return target.encoding == Encoding::legacy ? 4 : 2;
  }
  /// `result = a * factor + addend`, rounded once or twice, whichever is faster. `result` is neither of the last two.
  void estimate_multiply_add(Vector result, Vector a, Vector factor, Vector addend);
  /// `sum += a * a`, rounded once. Needs `fuses_multiply_add`.
  void add_square(Vector sum, Vector a);
  /// Adds to each lane the products of its two words, or of its four unsigned by signed bytes. Needs `Dot::fused`.
  void fused_dot(int element_bytes, Vector sum, Vector source, const Operand& weights);

  /// Between a vector of f32 and the f16 that lie side by side in its low half. They borrow two registers on a
  /// target without the instructions.
  void f16_to_f32(Vector value);
  void f32_to_f16(Vector value);

  /// Runs the body if any lane has its sign bit set. It is expected to be rare, and may borrow a scalar register.
  void if_any_negative(Vector lanes, Body body);

  // Memory access needs no alignment, and touches only the bytes that it names.

  void load(Vector to, const Address& from) { move(to, from); }
  /// The rest of the vector is zeroed.
  void load_partial(Vector to, const Address& from, int bytes);
  /// Loads `count` integers of 1 or 2 bytes and extends each to `lane_bytes`. The lanes after them are unspecified.
  void load_widened(Vector to, const Address& from, DataType type, int lane_bytes, int count);
  /// The low elements of a register likewise.
  void widen(Vector value, DataType type, int lane_bytes);
  /// Loads up to 16 bytes into the start of every segment. The rest is unspecified.
  void broadcast_segment(Vector to, const Address& from, int bytes = segment_bytes);
  /// Loads up to 16 bytes into each of the first segments, `stride` bytes apart. The others are unspecified.
  void load_segments(Vector to, const Address& from, Index stride, int count, int bytes = segment_bytes);
  /// Replaces one segment but the first.
  void insert_segment(Vector to, int segment, const Operand& from);
  /// Loads `count` pieces to lie side by side. Their size is a power of two. The rest is zeroed.
  void gather(Vector to, int count, int piece_bytes, FunctionRef<Address(int)> address_of);

  void store(const Address& to, Vector from);
  void store_partial(const Address& to, Vector from, int bytes);

 private:
  friend class ByteWriter;
  friend class ByteTable;

  /// Calls `body` with a register that holds the operand.
  void in_register(const Operand& operand, FunctionRef<void(Vector)> body);
  /// Calls `body` with a mask register that selects the first bytes of a vector.
  void with_first_bytes(int bytes, FunctionRef<void(Mask)> body);
  void with_mask(std::uint64_t bits, FunctionRef<void(Mask)> body);
  void emulate_fused_multiply_add(Vector value, const Operand& factor, const Operand& addend);
  void insert(Vector to, int offset, const Address& from, int bytes);
};

/// Stores runs of one vector's bytes at different places. It borrows a register to reach the upper segments.
class ByteWriter {
 public:
  ByteWriter(Emitter& emit, Vector from) : emit_(emit), from_(from), spare_(emit.vector()) {}

  /// Has the effect of `order_packed` on the bytes of two segments, but leaves the second in a register of its own. If
  /// the runs are short that saves a permute, which is slow on some cores. It borrows a further register.
  void interleave_segments();
  void store(const Address& to, int offset, int bytes);

 private:
  /// A register whose first segment is this one.
  Vector segment(int number);
  /// Stores as much as one instruction can, and returns how much that is.
  int store_some(const Address& to, int offset, int bytes);

  Emitter& emit_;
  Vector from_;
  Scoped<Vector> spare_;
  int spare_segment_ = 0;
  bool segments_lie_apart_ = false;
};

}  // namespace qkiln::isa
