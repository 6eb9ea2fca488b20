#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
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

/// Answers that take trying all 65,536 pairs. Each is found when it is first asked for.
class CombineFacts {
 public:
  CombineFacts(op::Combine combine, Engine engine) : combine_(std::move(combine)), engine_(std::move(engine)) {}

  [[nodiscard]] bool is_commutative(DataType src_type);
  [[nodiscard]] bool needs_unsigned(bool is_exchanged = false);

 private:
  op::Combine combine_;
  Engine engine_;
  std::optional<bool> is_commutative_;
  std::array<std::optional<bool>, 2> needs_unsigned_;
};

}  // namespace qkiln::ort
