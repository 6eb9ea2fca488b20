#pragma once

#include <compare>
#include <string>

#include "isa/code.h"
#include "isa/target.h"
#include "kernels/add/problem.h"

namespace qkiln::kernels::add {

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  DataType type = DataType::u8;

  auto operator<=>(const Spec&) const = default;
};

struct Arguments {
  AddCall call{};  ///< With the addresses of the first row.
  Index rows = 0;
  Index length = 0;
  /// From the end of a row to the start of the next.
  Index a_gap = 0;
  Index b_gap = 0;
  Index dst_gap = 0;
};

/// One function, which takes `Arguments`.
[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::kernels::add
