#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "isa/code.h"
#include "isa/frame.h"
#include "isa/registers.h"
#include "isa/target.h"

namespace qkiln::isa {

/// The scalar half of code generation: functions, loops, pointers, registers and constants.
///
/// Generators see Xbyak only through this class and `Emitter`. Control flow is structured: each construct takes its
/// body as a callable, which is called once to emit it.
class Assembler {
 public:
  using Body = FunctionRef<void()>;

  /// The target must outlive this.
  explicit Assembler(const Target& target);
  Assembler(const Assembler&) = delete;
  Assembler& operator=(const Assembler&) = delete;
  ~Assembler();

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] int lanes() const { return target_.lanes(); }
  [[nodiscard]] int vector_bytes() const { return target_.vector_bytes; }

  template <class Arguments>
  void function(Entry<Arguments> entry, Body body) {
    function(entry.number, &sample<Arguments>, body);
  }
  /// A field of the current function's arguments.
  template <class Arguments, class Field>
  [[nodiscard]] Address argument(Field Arguments::* field) const {
    ensure(arguments_type_ == &sample<Arguments>, "a field of this function's arguments");
    return member(at(arguments_register), field);
  }
  /// A field of the struct at an address.
  template <class Struct, class Field>
  [[nodiscard]] static Address member(const Address& start, Field Struct::* field) {
    const Struct& all = sample<Struct>;
    return start + (reinterpret_cast<const std::byte*>(&(all.*field)) - reinterpret_cast<const std::byte*>(&all));
  }
  [[nodiscard]] Assembly finish();

  [[nodiscard]] Scoped<Scalar> scalar() { return Scoped<Scalar>(scalars_); }
  /// A register loaded with 64 bits.
  [[nodiscard]] Scoped<Scalar> scalar(const Address& from);
  [[nodiscard]] Scoped<Scalar> copy_of(Scalar from);
  template <class Arguments, class Field>
    requires(sizeof(Field) == sizeof(Index))
  [[nodiscard]] Scoped<Scalar> scalar(Field Arguments::* field) {
    return scalar(argument(field));
  }
  [[nodiscard]] Scoped<Vector> vector() { return Scoped<Vector>(vectors_); }
  [[nodiscard]] Vectors vectors(int count) { return {vectors_, count}; }
  [[nodiscard]] int free_scalars() const { return scalars_.free_count(); }
  [[nodiscard]] int free_vectors() const { return vectors_.free_count(); }

  /// Memory on the stack that lasts until the function returns, aligned to its size rounded up to a power of two.
  [[nodiscard]] Address local(int bytes) { return frame().local(bytes); }
  /// Room for four vectors that all callers share, so a step that is emitted often does not grow the frame.
  [[nodiscard]] Address temporary() { return frame().temporary(); }
  /// A local of 64 bits, with its first value.
  [[nodiscard]] Address variable(const Address& initial);
  /// A vector in memory that repeats this pattern.
  [[nodiscard]] Address constant_bytes(std::span<const std::byte> pattern);
  template <class Pattern>
  [[nodiscard]] Address constant(const Pattern& pattern) {
    return constant_bytes(std::as_bytes(std::span(&pattern, 1)));
  }

  void load(Scalar to, const Address& from);
  void store(const Address& to, Scalar from);
  /// Sign-extends 32 bits.
  void load_i32(Scalar to, const Address& from);
  /// For these two, the address need not be valid.
  void prefetch(const Address& line);
  void prefetch_to_l2(const Address& line);
  void move(Scalar to, Scalar from);
  void subtract(Scalar from, Scalar amount);
  void invert_bits(Scalar value);
  void add(Scalar to, Index amount);
  void add(Scalar to, Scalar amount);
  void add(Scalar to, const Address& amount);
  void add(const Address& to, std::int32_t amount);
  void multiply(Scalar to, const Address& factor);
  void add_multiple(Scalar to, const Address& amount, int times);
  struct Multiple {
    Scalar amount;
    Index times = 0;  ///< Small, and not negative.
  };
  /// `to` is none of the amounts.
  void sum(Scalar to, Scalar base, std::initializer_list<Multiple> multiples);
  /// Moves if `bits` has any of the mask's. It has no branch.
  void move_if_any(Scalar to, Scalar from, Scalar bits, std::uint32_t mask);

  /// Runs the body `count` times; with no loop if that is 1.
  void repeat(Index count, Body body);
  /// Runs the body as often as the 64-bit count in memory says, which is at least 1.
  void repeat(const Address& count, Body body);
  /// Likewise, with the counter in the frame. That saves a register, and an outer loop does not notice the delay.
  void repeat_outer(const Address& count, Body body);
  /// Runs the body while `remaining` is at least `step`, which it takes off each time.
  void consume(Scalar remaining, int step, Body body);
  /// Runs the body for as long as `value` is not negative.
  void repeat_unless_negative(Scalar value, Body body);
  void if_equal(Scalar value, int to, Body body);
  /// Of 64 bits in memory.
  void if_equal(const Address& value, int to, Body body);
  void if_not_zero(Scalar value, Body body);
  /// These two look for the mask's bits.
  void if_any(Scalar bits, std::uint32_t mask, Body body) { if_bits(bits, mask, true, body); }
  void if_none(Scalar bits, std::uint32_t mask, Body body) { if_bits(bits, mask, false, body); }
  /// Runs the body if the 32 bits in memory are not 0, and else the other, if there is one.
  void if_set(const Address& flag, Body body, Body otherwise = {});
  /// Runs the body, then restores these registers.
  void preserving(std::span<const Scalar> registers, Body body);

 protected:
  [[nodiscard]] Encoder& x86() const { return *encoder_; }
  [[nodiscard]] Frame& frame() { return frame_.value(); }
  [[nodiscard]] Scoped<Mask> mask();

 private:
  friend class Invariants;

  /// Its address stands for the type.
  template <class Arguments>
  static inline const Arguments sample{};

  void function(int number, const void* arguments_type, Body body);
  /// After a comparison.
  void if_zero_flag(Body body);
  void count_down(Scalar counter, Body body);
  void if_bits(Scalar bits, std::uint32_t mask, bool wants_any, Body body);

  const Target& target_;
  std::unique_ptr<Encoder> encoder_;
  RegisterPool scalars_;
  RegisterPool vectors_;
  RegisterPool masks_;
  std::optional<Frame> frame_;
  const void* arguments_type_ = nullptr;
  std::vector<std::size_t> entries_;
  std::vector<std::byte> constants_;
};

}  // namespace qkiln::isa
