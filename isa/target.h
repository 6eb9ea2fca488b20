#pragma once

#include <cstdint>
#include <string_view>

#include "isa/cpu.h"
#include "qkiln/engine.h"

namespace qkiln::isa {

enum class Encoding { legacy, vex, evex };

/// The numbers that planners and generators read in place of an instruction set's name.
struct Target {
  Isa isa = Isa::portable;
  int vector_bytes = 0;
  int registers = 0;
  /// Whether one instruction adds four byte products to a lane exactly. It has a twin for two word products.
  bool fused_dot = false;
  std::int64_t l1_bytes = 0;
  std::int64_t l2_bytes = 0;

  // For the emitter alone.
  Encoding encoding = Encoding::legacy;
  Encoding dot_encoding = Encoding::legacy;

  /// 32-bit lanes in a vector.
  [[nodiscard]] int lanes() const { return vector_bytes / 4; }
};

/// The target of a backend that generates code. Typical cache sizes replace unknown ones.
[[nodiscard]] Target target_for(Isa isa, const Cpu& cpu);

/// What the processor or the system lacks to run a backend; empty if nothing.
[[nodiscard]] std::string_view missing_for(Isa isa, const Cpu& cpu);

}  // namespace qkiln::isa
