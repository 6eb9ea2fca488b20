#pragma once

// The table of backends. All that tells one from another is in its row.

#include <span>
#include <string_view>

#include "isa/cpu.h"
#include "isa/target.h"
#include "qkiln/engine.h"

namespace qkiln::isa {

struct Backend {
  Isa isa = Isa::portable;
  Features needs = 0;
  /// Without what varies between processors. That of `portable` has a name and no vectors.
  Target target{};
  /// Features that it uses where it finds them.
  Features may_use = 0;

  [[nodiscard]] bool generates_code() const { return target.vector_bytes > 0; }
  /// Its place in `backends()`.
  [[nodiscard]] std::ptrdiff_t rank() const;
  /// A limit caps both the rank and the width, so that `avx_vnni` keeps a program away from AVX-512.
  [[nodiscard]] bool is_allowed_by(const Backend& limit) const {
    return rank() <= limit.rank() && target.vector_bytes <= limit.target.vector_bytes;
  }
  /// What the processor or the system lacks to run it; empty if nothing.
  [[nodiscard]] std::string_view missing_on(const Cpu& cpu) const;
  /// With the processor's optional features and its caches. Typical sizes replace unknown ones.
  [[nodiscard]] Target target_on(const Cpu& cpu) const;
};

/// Slowest first. That is not the order of `Isa`, whose values never change.
[[nodiscard]] std::span<const Backend> backends();
/// Refuses a number that is none of `Isa`'s values.
[[nodiscard]] const Backend& backend_for(Isa isa);

}  // namespace qkiln::isa
