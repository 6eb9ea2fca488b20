#pragma once

// Three passes over a few rows of bytes, between which the driver turns each row's integers into its factors:
//
//     softmax      find_largest -> sum powers -> 2^((x - largest) * rate) * factor
//     layer_norm   sum values and squares     -> (x - mean) * factor * gain + bias
//
// Softmax keeps its powers for the last pass, unless a row is too long for that.

#include <array>
#include <compare>
#include <string>

#include "isa/code.h"
#include "isa/target.h"
#include "kernels/normalization/problem.h"

namespace qkiln::kernels::normalization {

/// The longest row whose sums fit in 32 bits.
inline constexpr Index most_length = Index{1} << 14;
/// Softmax sums the high and the low bits of its powers apart. The low ones are so many.
inline constexpr int low_bits = 15;
/// Room on the stack. Each row's powers take whole vectors of it.
inline constexpr Index most_powers = Index{1} << 13;

struct RowState {
  /// The largest value; or the sums of high and low bits; or those of values and squares.
  std::array<std::int32_t, 2> results{};
  PixelFactors factors{};
};

struct Arguments {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  RowState* states = nullptr;
  float* powers = nullptr;
  Index rows = 0;
  Index length = 0;
  /// From the end of a row to the start of the next.
  Index src_gap = 0;
  Index dst_gap = 0;

  const float* gains = nullptr;
  const float* biases = nullptr;
  std::int32_t has_gains = 0;
  std::int32_t has_biases = 0;
  float rate = 1;
  float dst_reciprocal = 1;
  std::uint32_t dst_zero_point = 0;  ///< As two words.
};

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<Arguments> find_largest{0};
  static constexpr isa::Entry<Arguments> sum{1};
  static constexpr isa::Entry<Arguments> normalize{2};

  NormalizationKind kind = NormalizationKind::softmax;
  DataType src_type = DataType::u8;
  DataType dst_type = DataType::u8;
  int tail = 0;           ///< What a row has after its whole vectors of bytes.
  bool is_short = false;  ///< Whether the tail is all that it has.
  bool keeps_powers = false;

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string_view to_string(NormalizationKind kind);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::kernels::normalization
