#include "models.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

namespace qkiln::testing {
namespace {

using isa::Op;
using isa::segment_bytes;
using isa::Shift;
using isa::Unary;

using Input = const Bits&;

Model each_lane(Lane type, const std::function<Index(Input a, Input b, int lane)>& value_of,
                bool takes_floats = false) {
  const auto result = [=](Input a, Input b) {
    Bits bits{};
    for (int lane = 0; lane < type.count(); ++lane) type.set(bits, lane, value_of(a, b, lane));
    return bits;
  };
  return {result, takes_floats};
}

Model integers(Lane type, Index (*operation)(Index, Index)) {
  return each_lane(type, [=](Input a, Input b, int lane) { return operation(type.get(a, lane), type.get(b, lane)); });
}

Model saturating(Lane type, Index (*operation)(Index, Index)) {
  return each_lane(
      type, [=](Input a, Input b, int lane) { return type.saturate(operation(type.get(a, lane), type.get(b, lane))); });
}

Model from_floats(const std::function<Index(float, float)>& bits_of) {
  return each_lane(u32, [=](Input a, Input b, int lane) { return bits_of(get_f32(a, lane), get_f32(b, lane)); }, true);
}

Index bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }

Model floats(float (*operation)(float, float)) {
  return from_floats([=](float a, float b) { return bits_of(operation(a, b)); });
}

Model pack(Lane from, Lane to) {
  return each_lane(to, [=](Input a, Input b, int lane) {
    const int half = segment_bytes / from.bytes;
    return to.saturate(from.get(lane / half % 2 == 0 ? a : b, lane / half / 2 * half + lane % half));
  });
}

Model interleave(Lane type, bool high) {
  return each_lane(type, [=](Input a, Input b, int lane) {
    const int all = segment_bytes / type.bytes;
    return type.get(lane % 2 == 0 ? a : b, lane / all * all + (high ? all / 2 : 0) + lane % all / 2);
  });
}

Index plus(Index a, Index b) { return static_cast<Index>(static_cast<std::uint64_t>(a) + b); }
Index minus(Index a, Index b) { return static_cast<Index>(static_cast<std::uint64_t>(a) - b); }
Index least(Index a, Index b) { return std::min(a, b); }
Index most(Index a, Index b) { return std::max(a, b); }
Index mask(bool holds) { return holds ? -1 : 0; }
Index to_i32(float whole) { return std::abs(whole) < 0x1p31F ? static_cast<Index>(whole) : INT32_MIN; }

}  // namespace

// The switches have no default, so that a new operation does not compile without a model.
// clang-format off
Model model_of(Op op) {
  switch (op) {
    case Op::add_i16: return integers(i16, plus);
    case Op::add_i32: return integers(i32, plus);
    case Op::add_i64: return integers(i64, plus);
    case Op::subtract_i8: return integers(i8, minus);
    case Op::subtract_i16: return integers(i16, minus);
    case Op::subtract_i32: return integers(i32, minus);
    case Op::subtract_i64: return integers(i64, minus);
    case Op::subtract_saturating_i8: return saturating(i8, minus);
    case Op::add_saturating_i16: return saturating(i16, plus);
    case Op::multiply_i32: return integers(i32, [](Index a, Index b) { return a * b; });
    case Op::multiply_even_i32:
      return each_lane(i64, [](Input a, Input b, int lane) { return i32.get(a, 2 * lane) * i32.get(b, 2 * lane); });
    case Op::dot_i16: return each_lane(i32, [](Input a, Input b, int lane) { return dot(i16, a, i16, b, 4, lane); });
    case Op::dot_u8_i8:
      return each_lane(i16, [](Input a, Input b, int lane) { return i16.saturate(dot(u8, a, i8, b, 2, lane)); });
    case Op::min_u8: return integers(u8, least);
    case Op::max_u8: return integers(u8, most);
    case Op::min_i8: return integers(i8, least);
    case Op::max_i8: return integers(i8, most);
    case Op::min_u16: return integers(u16, least);
    case Op::min_i32: return integers(i32, least);
    case Op::max_i32: return integers(i32, most);
    case Op::bit_and: return integers(i64, [](Index a, Index b) { return a & b; });
    case Op::bit_or: return integers(i64, [](Index a, Index b) { return a | b; });
    case Op::bit_xor: return integers(i64, [](Index a, Index b) { return a ^ b; });
    case Op::bit_not_and: return integers(i64, [](Index a, Index b) { return ~a & b; });
    case Op::pack_i32_to_i16: return pack(i32, i16);
    case Op::pack_i32_to_u16: return pack(i32, u16);
    case Op::pack_i16_to_i8: return pack(i16, i8);
    case Op::pack_i16_to_u8: return pack(i16, u8);
    case Op::interleave_low_8: return interleave(i8, false);
    case Op::interleave_high_8: return interleave(i8, true);
    case Op::interleave_low_16: return interleave(i16, false);
    case Op::interleave_high_16: return interleave(i16, true);
    case Op::interleave_low_32: return interleave(i32, false);
    case Op::interleave_high_32: return interleave(i32, true);
    case Op::interleave_low_64: return interleave(i64, false);
    case Op::interleave_high_64: return interleave(i64, true);
    case Op::shuffle_bytes:
      return each_lane(u8, [](Input a, Input b, int at) { return b[at] > 127 ? 0 : a[at / 16 * 16 + b[at] % 16]; });
    case Op::add_f32: return floats([](float a, float b) { return a + b; });
    case Op::subtract_f32: return floats([](float a, float b) { return a - b; });
    case Op::multiply_f32: return floats([](float a, float b) { return a * b; });
    case Op::divide_f32: return floats([](float a, float b) { return a / b; });
    case Op::min_f32: return floats([](float a, float b) { return a < b ? a : b; });
    case Op::max_f32: return floats([](float a, float b) { return a > b ? a : b; });
  }
  return {};
}

Model model_of(isa::Comparison comparison) {
  using enum isa::Comparison;
  switch (comparison) {
    case greater_i32: return integers(i32, [](Index a, Index b) { return mask(a > b); });
    case less_f32: return from_floats([](float a, float b) { return mask(a < b); });
    case ordered_f32: return from_floats([](float a, float b) { return mask(!std::isunordered(a, b)); });
  }
  return {};
}

Model model_of(Unary op) {
  switch (op) {
    case Unary::i32_to_f32: return integers(i32, [](Index a, Index) { return bits_of(static_cast<float>(a)); });
    case Unary::round_to_i32: return from_floats([](float a, float) { return to_i32(std::nearbyint(a)); });
    case Unary::truncate_to_i32: return from_floats([](float a, float) { return to_i32(std::trunc(a)); });
    case Unary::round_f32: return floats([](float a, float) { return std::nearbyint(a); });
    case Unary::truncate_f32: return floats([](float a, float) { return std::trunc(a); });
    case Unary::floor_f32: return floats([](float a, float) { return std::floor(a); });
    case Unary::absolute_i32: return integers(i32, [](Index a, Index) { return std::abs(a); });
  }
  return {};
}

std::optional<Lane> lane_of(Shift op) {
  switch (op) {
    case Shift::left_16: return u16;
    case Shift::left_32: case Shift::right_u32: return u32;
    case Shift::right_i32: return i32;
    case Shift::left_64: case Shift::right_u64: return i64;
  }
  return {};
}
// clang-format on

Index shifted(Shift op, Index value, Index bits) {
  if (op == Shift::left_16 || op == Shift::left_32 || op == Shift::left_64) return value << bits;
  return op == Shift::right_i32 ? value >> bits : static_cast<Index>(static_cast<std::uint64_t>(value) >> bits);
}

Index dot(Lane first, const Bits& a, Lane second, const Bits& b, int sum_bytes, int lane) {
  const int depth = sum_bytes / first.bytes;
  Index sum = 0;
  for (int index = lane * depth; index < (lane + 1) * depth; ++index) sum += first.get(a, index) * second.get(b, index);
  return sum;
}

}  // namespace qkiln::testing
