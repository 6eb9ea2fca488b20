#pragma once

// Elements of every type in raw bytes, written from the formats' definitions and sharing no code with the library.

#include <array>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

#include "qkiln/types.h"

namespace qkiln::testing {

inline constexpr float float_max = std::numeric_limits<float>::max();

inline constexpr std::array all_types{DataType::u8,  DataType::s8,  DataType::f32, DataType::s32,
                                      DataType::s16, DataType::f16, DataType::bf16};
inline constexpr std::array byte_types{DataType::u8, DataType::s8};

bool is_integer(DataType type);
/// The range of an integer type.
std::int32_t lowest(DataType type);
std::int32_t highest(DataType type);

/// The exact value of element `index`.
double load(ConstBuffer buffer, DataType type, std::int64_t index);
/// Saturates a whole number to an integer type; rounds to nearest even for the others.
void store(Buffer buffer, DataType type, std::int64_t index, double value);

/// Gives all NaNs the same bits, as the sign and payload of a computed one are unspecified.
void unify_nans(Buffer buffer, DataType type);

std::int64_t product(std::span<const std::int64_t> dims);
/// Steps to the next index in row-major order, or returns false after the last.
bool advance(Dims& index, const Dims& dims);
/// As "2x3x4".
std::string dims_text(const Dims& dims);

}  // namespace qkiln::testing
