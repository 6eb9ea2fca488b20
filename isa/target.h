#pragma once

#include <string_view>

#include "isa/tuning.h"

namespace qkiln::isa {

/// How a dot product of four unsigned by four signed bytes is computed.
enum class Dot {
  /// Neighbouring products are first added with 16-bit saturation, so only some weights are safe.
  paired,
  /// One exact instruction (VNNI). It has a twin for two words.
  fused,
};

/// For the emitter alone. Each goes with one width: 16, 32 and 64 bytes.
enum class Encoding { legacy, vex, evex };

/// What planners and generators know of a processor. They never ask for an instruction set by name.
struct Target {
  std::string_view name{};  ///< For people.
  int vector_bytes = 0;
  int registers = 0;
  Dot dot = Dot::paired;
  Encoding encoding = Encoding::legacy;
  /// For the emitter alone: whether one instruction moves bytes across a whole vector (VBMI).
  bool permutes_bytes = false;
  Index l1_bytes = 0;
  Index l2_bytes = 0;
  Tuning tuning{};

  /// 32-bit lanes in a vector.
  [[nodiscard]] constexpr int lanes() const { return vector_bytes / 4; }
  /// Whether L2 keeps up with a high tile of listed steps, as it does on a Zen 5 and does not on a Zen 3. No feature
  /// tells, but cores with a larger L1 also move a whole line from L2 in a cycle.
  [[nodiscard]] bool has_fast_l2() const { return l1_bytes > 32 << 10; }
  [[nodiscard]] Index of_l1(double share) const { return static_cast<Index>(share * static_cast<double>(l1_bytes)); }
  [[nodiscard]] Index of_l2(double share) const { return static_cast<Index>(share * static_cast<double>(l2_bytes)); }
};

}  // namespace qkiln::isa
