#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/combination.h"
#include "qkiln/types.h"

namespace qkiln::engine::portable {

[[nodiscard]] std::int32_t load_integer(DataType type, const std::byte* address);
/// From any type.
[[nodiscard]] float load_float(DataType type, const std::byte* address);

/// Saturates.
void store_integer(DataType type, std::byte* address, std::int64_t value);
/// To a floating-point type, rounding to nearest even.
void store_float(DataType type, std::byte* address, float value);

/// Rounds to an integer. NaN gives 0, and the result is limited to a range far wider than that of s32.
[[nodiscard]] std::int64_t round_even(float value);
[[nodiscard]] std::int64_t round_away(float value);

/// As kernels/output/curves.h defines it.
[[nodiscard]] float power_of_two(float exponent);

/// The sum of two stored values, before it saturates.
[[nodiscard]] std::int64_t quantized_sum(std::int32_t a, std::int32_t b, const kernels::SumFactors& factors);

}  // namespace qkiln::engine::portable
