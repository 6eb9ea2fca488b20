#pragma once

#include <cstdint>
#include <vector>

#include "graph/operations.h"

namespace qkiln::ort {

/// What the library takes for it, with `shift` added to everything that is stored. The clamp is left out.
[[nodiscard]] ElementwiseValues values_of(const op::Combine& combine, std::int32_t shift = 0);

/// The same operation with its operands exchanged. A sum may round differently.
[[nodiscard]] op::Combine exchanged(op::Combine combine);

/// Its results for pairs of stored bytes, without the clamp.
[[nodiscard]] std::vector<std::uint8_t> evaluate(const op::Combine& combine, DataType src_type,
                                                 std::vector<std::uint8_t> a, std::vector<std::uint8_t> b,
                                                 const Engine& engine);

/// These try all 65,536 pairs.
[[nodiscard]] bool is_commutative(const op::Combine& combine, DataType src_type, const Engine& engine);
[[nodiscard]] bool needs_unsigned(const op::Combine& combine, const Engine& engine);

}  // namespace qkiln::ort
