#pragma once

// Runs a few emitted operations on the processor, and compares all registers and memory with a model's.

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "isa/emitter.h"
#include "support/guarded_buffer.h"
#include "support/random.h"
#include "support/targets.h"

namespace qkiln::testing {

/// A vector of the widest target. Narrower ones use its start.
using Bits = std::array<std::uint8_t, 64>;

/// A type of integer lanes.
struct Lane {
  int bytes;
  bool is_signed;

  [[nodiscard]] int count() const { return static_cast<int>(sizeof(Bits)) / bytes; }
  [[nodiscard]] Index get(std::span<const std::uint8_t> from, int lane) const;
  /// Keeps the low bits.
  void set(std::span<std::uint8_t> to, int lane, Index value) const;
  [[nodiscard]] Index saturate(Index value) const;
};

inline constexpr Lane u8{1, false};
inline constexpr Lane i8{1, true};
inline constexpr Lane u16{2, false};
inline constexpr Lane i16{2, true};
inline constexpr Lane u32{4, false};
inline constexpr Lane i32{4, true};
inline constexpr Lane i64{8, true};

float get_f32(std::span<const std::uint8_t> from, int lane);
void set_f32(std::span<std::uint8_t> to, int lane, float value);

/// What a trial's operations may read and write.
struct State {
  std::array<Bits, 4> v{};
  Bytes memory{};
};

struct Trial {
  std::string name;
  /// `v` names the registers of the state. The memory is aligned if it is whole vectors.
  std::function<void(isa::Emitter& emit, isa::VectorSpan v, const isa::Address& memory)> emit;
  std::function<void(State&)> model;
  /// Replaces the random integers that the state starts with, where those will not do.
  std::function<void(State&, Random&)> prepare{};
  int memory_bytes = sizeof(Bits);
  int borrowed = 2;                    ///< No more registers than these are free. The others must keep their values.
  int specified_bytes = sizeof(Bits);  ///< Of `v[0]`.
  int overwritten = 0;                 ///< So many registers after `v[0]` are unspecified.
  std::optional<DataType> any_nan{};   ///< The type of `v[0]`, if its NaNs may have any sign and payload.
  int rounds = 4;
};

class EachTarget : public ::testing::TestWithParam<const NamedTarget*> {
 protected:
  /// Runs the trial in the lowest and in the highest registers, with its memory against a guard page on either side.
  void check(const Trial& trial) const;

  const isa::Target& target_ = GetParam()->target;
  const int vector_bytes_ = target_.vector_bytes;
};

}  // namespace qkiln::testing
