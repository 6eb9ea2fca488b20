// The emitter's operations on registers, and the dot product.

#include <algorithm>
#include <bit>
#include <cmath>

#include "isa/dot_product.h"
#include "models.h"
#include "support/checks.h"
#include "support/elements.h"

namespace qkiln::testing {
namespace {

using isa::Address;
using isa::Emitter;
using isa::Op;
using isa::Shift;
using isa::Unary;
using isa::VectorSpan;

constexpr int most_lanes = 16;
constexpr int in_memory = 3;
constexpr int broadcast = 4;

/// Which of the state's registers two operands are. The result goes to the first, so 0 is an alias.
struct Sources {
  int a;
  int b;

  [[nodiscard]] std::string name() const {
    if (b == broadcast) return qkiln::join({" of v", a, " and a broadcast"});
    return qkiln::join({" of v", a, " and ", b == in_memory ? "memory " : "v", b});
  }
  [[nodiscard]] isa::Operand second(VectorSpan v, const Address& memory) const {
    if (b == broadcast) return isa::Broadcast{memory + 4};
    return b == in_memory ? isa::Operand(memory) : v[b];
  }
  [[nodiscard]] Bits second(const State& state) const {
    if (b < in_memory) return state.v[b];
    Bits bits{};
    for (int lane = 0; lane < most_lanes; ++lane) u32.set(bits, lane, u32.get(state.memory, b == broadcast ? 1 : lane));
    return bits;
  }
};

constexpr auto all_sources = std::to_array<Sources>(
    {{1, 2}, {0, 1}, {1, 0}, {1, 1}, {0, 0}, {1, in_memory}, {0, in_memory}, {1, broadcast}, {0, broadcast}});

float draw_float(Random& random) {
  // The one NaN is that which arithmetic produces, so the order of operands does not decide a result's bits.
  static constexpr auto edges =
      std::to_array<float>({0, 0.5F, 1.5F, 2.5F, 0x1.fffffep-2F, 0x1p-149F, 0x1.fffffep22F, 0x1.fffffep30F, 0x1p31F,
                            0x1p127F, 65504, 65520, 0x1p-24F, 0x1p-25F, 0x1.002p0F, 0x1.006p0F, HUGE_VALF});
  if (random.one_in(16)) return std::bit_cast<float>(0xFFC00000);
  const float size = random.one_in(2) ? random.one_of(edges) : std::ldexp(random.real(1, 2), random.int32(-27, 20));
  return random.one_in(2) ? size : -size;
}

void draw_floats(State& state, Random& random) {
  for (int lane = 0; lane < most_lanes; ++lane) {
    for (int number = 0; number < in_memory; ++number) set_f32(state.v[number], lane, draw_float(random));
    set_f32(state.memory, lane, draw_float(random));
  }
}

/// Lane `i` takes lane `source_of(i)`.
Bits moved(Lane type, const Bits& from, int lanes, const std::function<int(int)>& source_of) {
  Bits bits{};
  for (int lane = 0; lane < lanes; ++lane) type.set(bits, lane, type.get(from, source_of(lane)));
  return bits;
}

TEST_P(EachTarget, OperationsOnTwoVectors) {
  for (int number = 0; model_of(static_cast<Op>(number)).result; ++number) {
    const auto op = static_cast<Op>(number);
    const Model model = model_of(op);
    for (const Sources from : all_sources) {
      check({.name = qkiln::join({"Op ", number, from.name()}),
             .emit = [&](Emitter& emit, VectorSpan v,
                         const Address& memory) { emit.apply(op, v[0], v[from.a], from.second(v, memory)); },
             .model = [&](State& state) { state.v[0] = model.result(state.v[from.a], from.second(state)); },
             .prepare = model.takes_floats ? draw_floats : nullptr,
             .borrowed = (from.a != 0 && from.b == 0) || from.b == broadcast ? 1 : 0,
             .rounds = from.b == 2 ? 32 : 2});
    }
  }
}

TEST_P(EachTarget, OperationsOnOneVector) {
  for (int number = 0; model_of(static_cast<Unary>(number)).result; ++number) {
    const auto op = static_cast<Unary>(number);
    const Model model = model_of(op);
    for (const int from : {0, 1}) {
      check({.name = qkiln::join({"Unary ", number, " of v", from}),
             .emit = [&](Emitter& emit, VectorSpan v, const Address&) { emit.apply(op, v[0], v[from]); },
             .model = [&](State& state) { state.v[0] = model.result(state.v[from], {}); },
             .prepare = model.takes_floats ? draw_floats : nullptr,
             .borrowed = 0,
             .rounds = 32});
    }
  }
}

void shift_lanes(Shift op, State& state, int from, const std::function<Index(int)>& count_of) {
  const Lane type = *lane_of(op);
  for (int lane = 0; lane < type.count(); ++lane) {
    type.set(state.v[0], lane, shifted(op, type.get(state.v[from], lane), count_of(lane)));
  }
}

TEST_P(EachTarget, Shifts) {
  for (int number = 0; lane_of(static_cast<Shift>(number)); ++number) {
    const auto op = static_cast<Shift>(number);
    for (const int bits : {0, 1, 13, 8 * lane_of(op)->bytes - 1}) {
      for (const int from : {0, 1}) {
        check({.name = qkiln::join({"Shift ", number, " of v", from, " by ", bits}),
               .emit = [&](Emitter& emit, VectorSpan v, const Address&) { emit.apply(op, v[0], v[from], bits); },
               .model = [&](State& state) { shift_lanes(op, state, from, [&](int) { return bits; }); },
               .borrowed = 0});
      }
    }
  }
}

TEST_P(EachTarget, ShiftsEachLaneByItsOwnCount) {
  for (const Shift op : {Shift::right_i32, Shift::right_u64}) {
    const Lane type = *lane_of(op);
    const auto draw_counts = [&](State& state, Random& random) {
      for (int lane = 0; lane < type.count(); ++lane)
        type.set(state.memory, lane, random.between(0, 8 * type.bytes - 1));
    };
    check(
        {.name = qkiln::join({"lanes of ", type.bytes}),
         .emit = [&](Emitter& emit, VectorSpan v, const Address& memory) { emit.shift_each(op, v[0], memory); },
         .model = [&](State& state) { shift_lanes(op, state, 0, [&](int at) { return type.get(state.memory, at); }); },
         .prepare = draw_counts,
         .rounds = 32});
    const auto draw_one_count = [&](State& state, Random& random) {
      const Index count = random.between(0, 8 * type.bytes - 1);
      for (int lane = 0; lane < type.count(); ++lane) type.set(state.memory, lane, count);
    };
    check({.name = qkiln::join({"equal lanes of ", type.bytes}),
           .emit = [&](Emitter& emit, VectorSpan v, const Address& memory) { emit.shift_all(op, v[0], memory); },
           .model = [&](State& state) { shift_lanes(op, state, 0, [&](int) { return type.get(state.memory, 0); }); },
           .prepare = draw_one_count,
           .borrowed = 1,
           .rounds = 32});
  }
}

TEST_P(EachTarget, FillsEvenOrOddLanes) {
  for (const isa::Parity parity : {isa::Parity::even, isa::Parity::odd}) {
    const int first = parity == isa::Parity::odd ? 1 : 0;
    check({.name = qkiln::join({"fill_lanes from lane ", first}),
           .emit =
               [&](Emitter& emit, VectorSpan v, const Address& /*memory*/) {
                 emit.fill_lanes(parity, v[0], v[1]);
                 emit.zero(v[1]);
               },
           .model =
               [&](State& state) {
                 for (int lane = first; lane < u32.count(); lane += 2)
                   u32.set(state.v[0], lane, u32.get(state.v[1], lane ^ 1));
                 state.v[1] = {};
               }});
  }
}

TEST_P(EachTarget, SignedDotIsExactWithAnyWeightButTheLowest) {
  const auto draw_extremes = [](State& state, Random& random) {
    for (int byte = 0; byte < i8.count(); ++byte) {
      if (random.int32(0, 1) == 0) i8.set(state.v[1], byte, INT8_MIN);
      const Index weight = std::clamp(random.int32(-255, 255), -INT8_MAX, INT8_MAX);
      i8.set(state.v[2], byte, weight);
      i8.set(state.memory, byte, -weight);
    }
  };
  for (const Sources from : {Sources{0, 2}, Sources{0, in_memory}}) {
    check({.name = "signed_dot" + from.name(),
           .emit =
               [&](Emitter& emit, VectorSpan v, const Address& memory) {
                 const auto signs = emit.take_signs(v[1]);
                 emit.signed_dot(v[0], v[1], signs, from.second(v, memory));
               },
           .model =
               [&](State& state) {
                 for (int lane = 0; lane < i16.count(); ++lane) {
                   i16.set(state.v[0], lane, dot(i8, state.v[1], i8, from.second(state), 2, lane));
                 }
               },
           .prepare = draw_extremes,
           .borrowed = Emitter::signed_dot_registers(GetParam()->target),
           .overwritten = 1});
  }
}

TEST_P(EachTarget, AppliesOneOperandToAll) {
  const Model model = model_of(Op::subtract_i32);
  for (const Sources from : {Sources{0, 2}, Sources{0, in_memory}, Sources{0, broadcast}}) {
    check({.name = "apply_to_all" + from.name(),
           .emit =
               [&](Emitter& emit, VectorSpan v, const Address& memory) {
                 emit.apply_to_all(Op::subtract_i32, v.first(2), from.second(v, memory));
               },
           .model =
               [&](State& state) {
                 for (const int each : {0, 1}) state.v[each] = model.result(state.v[each], from.second(state));
               },
           .borrowed = 1});
  }
}

TEST_P(EachTarget, AppliesOneOperandToAllAndKeepsThem) {
  const Model model = model_of(Op::subtract_i32);
  for (const int count : {1, 2}) {
    check({.name = qkiln::join({"apply_to_all into ", count}),
           .emit =
               [&](Emitter& emit, VectorSpan v, const Address& memory) {
                 emit.apply_to_all(Op::subtract_i32, v.first(count), v.subspan(2, count), memory);
               },
           .model =
               [&](State& state) {
                 const Bits second = Sources{0, in_memory}.second(state);
                 for (int each = 0; each < count; ++each) state.v[each] = model.result(state.v[2 + each], second);
               },
           .borrowed = 1});
  }
}

TEST_P(EachTarget, AppliesAnOperandThatIsNotAligned) {
  const Model model = model_of(Op::subtract_i32);
  check({.name = "apply_unaligned",
         .emit = [](Emitter& emit, VectorSpan v,
                    const Address& memory) { emit.apply_unaligned(Op::subtract_i32, v[0], memory + 1); },
         .model =
             [&](State& state) {
               Bits second{};
               std::ranges::copy(std::span(state.memory).subspan(1), second.begin());
               state.v[0] = model.result(state.v[0], second);
             },
         .memory_bytes = 1 + vector_bytes_,
         .borrowed = 1});
}

/// Lane by lane.
Bits selected(const Bits& mask, const Bits& if_set, Bits otherwise) {
  for (int lane = 0; lane < most_lanes; ++lane) {
    if (i32.get(mask, lane) != 0) i32.set(otherwise, lane, i32.get(if_set, lane));
  }
  return otherwise;
}

TEST_P(EachTarget, MasksSelectWhereAComparisonHolds) {
  for (int number = 0; model_of(static_cast<isa::Comparison>(number)).result; ++number) {
    const auto comparison = static_cast<isa::Comparison>(number);
    const Model model = model_of(comparison);
    for (const Sources from : all_sources) {
      const auto select = [&](Emitter& emit, VectorSpan v, const Address& memory) {
        const auto mask = emit.compare(comparison, v[2], from.second(v, memory));
        emit.select(v[0], mask, from.second(v, memory), v[from.a]);
        emit.zero_unless(mask, v[3]);
        const auto reversed = emit.compare(comparison, from.second(v, memory), v[2]);
        emit.zero_unless(reversed, v[1]);
      };
      const auto selects = [&](State& state) {
        const Bits mask = model.result(state.v[2], from.second(state));
        state.v[0] = selected(mask, from.second(state), state.v[from.a]);
        state.v[3] = selected(mask, state.v[3], {});
        state.v[1] = selected(model.result(from.second(state), state.v[2]), state.v[1], {});
      };
      check({.name = qkiln::join({"Comparison ", number, from.name()}),
             .emit = select,
             .model = selects,
             .prepare = model.takes_floats ? draw_floats : nullptr,
             .borrowed = 4,
             .rounds = 8});
    }
  }
}

TEST_P(EachTarget, MovesAndZeroes) {
  for (const Sources from : all_sources) {
    check({.name = "move" + from.name(),
           .emit = [&](Emitter& emit, VectorSpan v, const Address& memory) { emit.move(v[0], from.second(v, memory)); },
           .model = [&](State& state) { state.v[0] = from.second(state); }});
  }
  check({.name = "zero",
         .emit = [](Emitter& emit, VectorSpan v, const Address&) { emit.zero(v[0]); },
         .model = [](State& state) { state.v[0] = {}; }});
}

TEST_P(EachTarget, PermutesAcrossSegments) {
  for (const int step : {0, 1, 3, 6, 15}) {
    for (const int first : {0, 7}) {
      const auto source_of = [&](int lane) { return (first + lane * step) % target_.lanes(); };
      for (const int from : {0, 1}) {
        check({.name = qkiln::join({"v", from, " from ", first, " in steps of ", step}),
               .emit = [&](Emitter& emit, VectorSpan v, const Address&) { emit.permute(v[0], v[from], source_of); },
               .model = [&](State& state) { state.v[0] = moved(u32, state.v[from], most_lanes, source_of); }});
      }
    }
  }
}

TEST_P(EachTarget, PermutesWithinSegmentsWithoutBorrowing) {
  for (const int within : {0, 1, 2, 3}) {
    const auto source_of = [&](int lane) { return lane - lane % 4 + within; };
    check({.name = qkiln::join({"lane ", within}),
           .emit = [&](Emitter& emit, VectorSpan v, const Address&) { emit.permute(v[0], v[1], source_of); },
           .model = [&](State& state) { state.v[0] = moved(u32, state.v[1], most_lanes, source_of); },
           .borrowed = 0});
  }
}

void multiply_add(State& state, const Bits& value, const Bits& factor, const Bits& addend) {
  for (int lane = 0; lane < most_lanes; ++lane) {
    set_f32(state.v[0], lane, std::fma(get_f32(value, lane), get_f32(factor, lane), get_f32(addend, lane)));
  }
}

TEST_P(EachTarget, FusedMultiplyAddRoundsOnce) {
  // Three times a float is often a tie, which an addend too small even for f64 then decides.
  const auto draw_ties = [](State& state, Random& random) {
    for (int lane = 0; lane < most_lanes; ++lane) {
      set_f32(state.v[0], lane, static_cast<float>(random.one_in(2) ? 3 : random.between(INT16_MIN, UINT16_MAX)));
      set_f32(state.v[1], lane, random.real(-2, 2));
      set_f32(state.v[2], lane, random.real(-300, 300) * (random.one_in(2) ? 0x1p-80F : 1));
    }
    state.memory.assign(state.v[2].begin(), state.v[2].end());
  };
  for (const Sources from : all_sources) {
    check({.name = "fused_multiply_add" + from.name(),
           .emit = [&](Emitter& emit, VectorSpan v,
                       const Address& memory) { emit.fused_multiply_add(v[0], v[from.a], from.second(v, memory)); },
           .model = [&](State& state) { multiply_add(state, state.v[0], state.v[from.a], from.second(state)); },
           .prepare = draw_ties,
           .borrowed = Emitter::multiply_add_registers(target_),
           .rounds = 32});
  }
}

TEST_P(EachTarget, EstimatedMultiplyAddIsExactWithoutRounding) {
  const auto draw_small = [](State& state, Random& random) {
    for (Bits& bits : state.v) {
      for (int lane = 0; lane < most_lanes; ++lane) set_f32(bits, lane, static_cast<float>(random.between(-999, 999)));
    }
  };
  for (const int from : {0, 1, 2, 3}) {
    check({.name = qkiln::join({"of v", from}),
           .emit = [&](Emitter& emit, VectorSpan v,
                       const Address&) { emit.estimate_multiply_add(v[0], v[from], v[1], v[2]); },
           .model = [&](State& state) { multiply_add(state, state.v[from], state.v[1], state.v[2]); },
           .prepare = draw_small,
           .borrowed = 0});
  }
  if (!Emitter(target_).fuses_multiply_add()) return;
  check({.name = "add_square",
         .emit = [](Emitter& emit, VectorSpan v, const Address&) { emit.add_square(v[0], v[1]); },
         .model = [](State& state) { multiply_add(state, state.v[1], state.v[1], state.v[0]); },
         .prepare = draw_small,
         .borrowed = 0});
}

void add_products(State& state, Sources from, int element_bytes) {
  const Bits weights = from.second(state);
  for (int lane = 0; lane < most_lanes; ++lane) {
    const Index sum =
        dot({element_bytes, element_bytes == 2}, state.v[from.a], {element_bytes, true}, weights, 4, lane);
    i32.set(state.v[0], lane, i32.get(state.v[0], lane) + sum);
  }
}

TEST_P(EachTarget, FusedDotWrapsAroundOrIsRefused) {
  if (target_.dot == isa::Dot::paired) {
    EXPECT_TRUE(is_refused([&] { Emitter(target_).fused_dot(1, {}, {}, {}); }, "fused dot", Status::internal));
    return;
  }
  for (const int bytes : {1, 2}) {
    for (const Sources from : all_sources) {
      check({.name = qkiln::join({"elements of ", bytes, from.name()}),
             .emit = [&](Emitter& emit, VectorSpan v,
                         const Address& memory) { emit.fused_dot(bytes, v[0], v[from.a], from.second(v, memory)); },
             .model = [&](State& state) { add_products(state, from, bytes); },
             .borrowed = from.b == broadcast ? 1 : 0,
             .rounds = 8});
    }
  }
}

/// The largest sources, and pairs of weights that are only just safe.
void draw_safe_extremes(State& state, Random& random) {
  for (int byte = 0; byte < i8.count(); byte += 2) {
    const int first = random.int32(INT8_MIN, INT8_MAX);
    int second = first < 0 ? INT8_MIN : INT8_MAX;
    while (!isa::is_safe_pair(first, second)) second -= first < 0 ? -1 : 1;
    i8.set(state.v[2], byte, first);
    i8.set(state.v[2], byte + 1, second);
    if (random.one_in(2)) u16.set(state.v[1], byte / 2, UINT16_MAX);
  }
  state.memory.assign(state.v[2].begin(), state.v[2].end());
}

TEST_P(EachTarget, DotProductIsExactInTheRegistersThatItDeclares) {
  for (const isa::Operands operands : {isa::Operands::words, isa::Operands::bytes}) {
    for (const Sources from : {Sources{1, 2}, Sources{1, in_memory}}) {
      for (const bool last_use : {false, true}) {
        check(
            {.name = qkiln::join({"elements of ", element_bytes(operands), from.name(), last_use ? ", last use" : ""}),
             .emit =
                 [&](Emitter& emit, VectorSpan v, const Address& memory) {
                   isa::DotProduct(emit, operands).accumulate(v[0], v[1], from.second(v, memory), last_use);
                 },
             .model = [&](State& state) { add_products(state, from, element_bytes(operands)); },
             .prepare =
                 operands == isa::Operands::bytes && target_.dot == isa::Dot::paired ? draw_safe_extremes : nullptr,
             .borrowed = isa::DotProduct::registers(target_, operands),
             .overwritten = last_use ? 1 : 0,
             .rounds = 16});
      }
    }
  }
}

void convert(State& state, DataType from, DataType to) {
  const Bits before = state.v[0];
  for (int lane = 0; lane < most_lanes; ++lane) store(state.v[0], to, lane, load(before, from, lane));
}

TEST_P(EachTarget, ConvertsHalves) {
  check(
      {.name = "f16_to_f32",
       .emit = [](Emitter& emit, VectorSpan v, const Address&) { emit.f16_to_f32(v[0]); },
       .model = [](State& state) { convert(state, DataType::f16, DataType::f32); },
       .prepare = [](State& state, Random& random) { u16.set(state.v[0], 0, random.one_of({0x7C00, 0xFC00, 0x3FF})); },
       .any_nan = DataType::f32,
       .rounds = 128});
  check({.name = "f32_to_f16",
         .emit = [](Emitter& emit, VectorSpan v, const Address&) { emit.f32_to_f16(v[0]); },
         .model = [](State& state) { convert(state, DataType::f32, DataType::f16); },
         .prepare = draw_floats,
         .specified_bytes = vector_bytes_ / 2,
         .any_nan = DataType::f16,
         .rounds = 128});
}

TEST_P(EachTarget, IfAnyNegativeSeesEverySignAndNoOtherBit) {
  int bit = 0;
  const int bits = 8 * vector_bytes_;
  const auto set_next_bit = [&](State& state, Random&) {
    bit = (bit + 1) % (bits + 1);
    state.v[1] = {};
    if (bit < bits) state.v[1][bit / 8] = 1 << bit % 8;
  };
  check({.name = "if_any_negative",
         .emit = [](Emitter& emit, VectorSpan v,
                    const Address&) { emit.if_any_negative(v[1], [&] { emit.move(v[0], v[2]); }); },
         .model = [&](State& state) { state.v[0] = state.v[bit % 32 == 31 ? 2 : 0]; },
         .prepare = set_next_bit,
         .borrowed = 0,
         .rounds = bits + 1});
}

}  // namespace
}  // namespace qkiln::testing
