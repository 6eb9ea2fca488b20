#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "isa/code.h"
#include "isa/registers.h"
#include "isa/target.h"

namespace qkiln::isa {

class Encoder;

/// The scalar half of code generation: functions, loops, pointers, registers and constants.
///
/// Generators see Xbyak only through this class and `Emitter`. Control flow is structured: each construct takes its
/// body as a callable, which is called once to emit it.
class Assembler {
 public:
  using Body = std::function<void()>;

  explicit Assembler(const Target& target);
  Assembler(const Assembler&) = delete;
  Assembler& operator=(const Assembler&) = delete;
  ~Assembler();

  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] int lanes() const { return target_.lanes(); }
  [[nodiscard]] int vector_bytes() const { return target_.vector_bytes; }

  /// Emits a `Function`, with its call frame.
  void function(const Body& body);
  /// A field of the current function's arguments.
  template <class Arguments, class Field>
  [[nodiscard]] static Address argument(Field Arguments::* field) {
    static const Arguments sample{};
    return at(arguments_register,
              reinterpret_cast<const std::byte*>(&(sample.*field)) - reinterpret_cast<const std::byte*>(&sample));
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
  [[nodiscard]] int free_vectors() const { return vectors_.free_count(); }

  /// A vector in memory that repeats this pattern.
  [[nodiscard]] Address constant_bytes(std::span<const std::byte> pattern);
  template <class Pattern>
  [[nodiscard]] Address constant(const Pattern& pattern) {
    return constant_bytes(std::as_bytes(std::span(&pattern, 1)));
  }

  void load(Scalar to, const Address& from);
  /// Sign-extends 32 bits.
  void load_i32(Scalar to, const Address& from);
  void add(Scalar to, Index amount);
  void add(Scalar to, Scalar amount);
  void add(Scalar to, const Address& amount);
  void add_multiple(Scalar to, Scalar amount, int times);
  /// `to = a + b`, or `otherwise` if that is negative.
  void add_or_replace(Scalar to, Scalar a, const Address& b, Scalar otherwise);
  void prefetch(const Address& address);

  /// Runs the body `count` times; with no loop if that is 1.
  void repeat(Index count, const Body& body);
  /// Runs the body as often as the 64-bit count in memory says, which is at least 1.
  void repeat(const Address& count, const Body& body);
  /// Runs the body while `remaining` is at least `step`, which it takes off each time.
  void consume(Scalar remaining, int step, const Body& body);
  /// Runs the body, and again while it leaves `value` not negative.
  void repeat_until_negative(Scalar value, const Body& body);
  void if_equal(Scalar value, int to, const Body& body);
  /// Runs the body if the 32 bits in memory are not 0.
  void if_set(const Address& flag, const Body& body);
  /// Runs the body, then restores these registers.
  void preserving(std::span<const Scalar> registers, const Body& body);

 protected:
  [[nodiscard]] Encoder& x86() const { return *encoder_; }

 private:
  static constexpr Scalar arguments_register{7};  // rdi
  static constexpr Scalar stack_register{4};      // rsp

  void count_down(Scalar counter, const Body& body);

  Target target_;
  std::unique_ptr<Encoder> encoder_;
  RegisterPool scalars_;
  RegisterPool vectors_;
  std::vector<std::size_t> entries_;
  std::vector<std::byte> constants_;
};

}  // namespace qkiln::isa
