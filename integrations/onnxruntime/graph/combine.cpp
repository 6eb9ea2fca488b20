#include "graph/combine.h"

#include <utility>

namespace qkiln::ort {
namespace {

/// Every pair of bytes is the quotient and the remainder of an index.
std::vector<std::uint8_t> in_all_pairs(int divisor) {
  std::vector<std::uint8_t> bytes(op::Table::size * op::Table::size);
  for (int pair = 0; pair < std::ssize(bytes); ++pair) bytes[pair] = static_cast<std::uint8_t>(pair / divisor);
  return bytes;
}

const std::vector<std::uint8_t>& all_first() {
  static const std::vector<std::uint8_t> bytes = in_all_pairs(op::Table::size);
  return bytes;
}

const std::vector<std::uint8_t>& all_second() {
  static const std::vector<std::uint8_t> bytes = in_all_pairs(1);
  return bytes;
}

}  // namespace

ElementwiseValues values_of(const op::Combine& combine, std::int32_t shift) {
  return {.a = shifted(combine.a, shift),
          .b = shifted(combine.b, shift),
          .dst = shifted(combine.dst, shift),
          .fused_constant = true};
}

op::Combine exchanged(op::Combine combine) {
  std::swap(combine.a, combine.b);
  return combine;
}

std::vector<std::uint8_t> evaluate(const op::Combine& combine, DataType src_type, std::vector<std::uint8_t> a,
                                   std::vector<std::uint8_t> b, const Engine& engine) {
  const std::uint8_t shift = combine.as_unsigned ? 128 : 0;
  const auto change_sign = [shift](std::vector<std::uint8_t>& bytes) {
    for (std::uint8_t& byte : bytes) byte ^= shift;
  };
  change_sign(a);
  change_sign(b);
  const Elementwise kernel({.kind = combine.kind,
                            .src_type = combine.as_unsigned ? DataType::u8 : src_type,
                            .dst_type = combine.as_unsigned ? DataType::u8 : combine.dst_type,
                            .channels = std::ssize(a)},
                           engine);
  kernel.run({.a = a, .b = b, .dst = a}, values_of(combine, shift));
  change_sign(a);
  return a;
}

bool CombineFacts::is_commutative(DataType src_type) {
  if (!is_commutative_) {
    is_commutative_ = combine_.kind == ElementwiseKind::multiply ||
                      evaluate(combine_, src_type, all_first(), all_second(), engine_) ==
                          evaluate(exchanged(combine_), src_type, all_second(), all_first(), engine_);
  }
  return *is_commutative_;
}

bool CombineFacts::needs_unsigned(bool is_exchanged) {
  if (!combine_.as_unsigned) return false;
  std::optional<bool>& answer = needs_unsigned_[is_exchanged ? 1 : 0];
  if (!answer) {
    const op::Combine as_unsigned = is_exchanged ? exchanged(combine_) : combine_;
    op::Combine as_signed = as_unsigned;
    as_signed.as_unsigned = false;
    answer = evaluate(as_unsigned, DataType::s8, all_first(), all_second(), engine_) !=
             evaluate(as_signed, DataType::s8, all_first(), all_second(), engine_);
  }
  return *answer;
}

}  // namespace qkiln::ort
