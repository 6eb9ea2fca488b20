// Loads, stores and constants. Each trial's memory is exactly what the operation names.

#include <algorithm>

#include "isa/base/text.h"
#include "trial.h"

namespace qkiln::testing {
namespace {

using isa::Address;
using isa::Emitter;
using isa::segment_bytes;
using isa::VectorSpan;

/// The model of a load of `count` items of `bytes` each, which lie `stride` apart in memory and `pitch` in the vector.
std::function<void(State&)> loads(int count, int bytes, int stride, int pitch) {
  return [=](State& state) {
    state.v[0] = {};
    for (int item = 0; item < count; ++item)
      std::copy_n(&state.memory[item * stride], bytes, &state.v[0][item * pitch]);
  };
}

TEST_P(EachTarget, LoadsAndStoresEverySize) {
  for (int bytes = 1; bytes <= vector_bytes_; ++bytes) {
    check({.name = join({"load_partial of ", bytes}),
           .emit = [&](Emitter& emit, VectorSpan v, const Address& memory) { emit.load_partial(v[0], memory, bytes); },
           .model = loads(1, bytes, 0, 0),
           .memory_bytes = bytes});
    // With bytes to spare as well, since a guard page shows a stray store only beyond its edge.
    for (const int spare : {0, 64}) {
      check(
          {.name = join({"store_partial of ", bytes}),
           .emit = [&](Emitter& emit, VectorSpan v, const Address& memory) { emit.store_partial(memory, v[0], bytes); },
           .model = [&](State& state) { std::copy_n(state.v[0].begin(), bytes, state.memory.begin()); },
           .memory_bytes = bytes + spare,
           .rounds = 2});
    }
  }
}

TEST_P(EachTarget, WholeVectorsNeedNoAlignment) {
  const auto exchange = [](Emitter& emit, VectorSpan v, const Address& memory) {
    emit.load(v[0], memory + 1);
    emit.store(memory + 1, v[1]);
  };
  const auto model = [&](State& state) {
    std::copy_n(&state.memory[1], vector_bytes_, state.v[0].begin());
    std::copy_n(state.v[1].begin(), vector_bytes_, &state.memory[1]);
  };
  check({.name = "load and store", .emit = exchange, .model = model, .memory_bytes = vector_bytes_ + 1, .borrowed = 0});
}

TEST_P(EachTarget, WritesEveryPiece) {
  for (int offset = 0; offset < vector_bytes_; ++offset) {
    // The longest piece comes first in memory, so that a store beyond a piece's end hits one that is already written.
    const int longest = vector_bytes_ - offset;
    const int total = longest * (longest + 1) / 2;
    const auto start_of = [&](int bytes) { return total - bytes * (bytes + 1) / 2; };
    const auto write = [&](Emitter& emit, VectorSpan v, const Address& memory) {
      isa::PieceWriter writer(emit, v[0]);
      for (int bytes = 1; bytes <= longest; ++bytes) writer.store(memory + start_of(bytes), offset, bytes);
    };
    const auto model = [&](State& state) {
      for (int bytes = 1; bytes <= longest; ++bytes)
        std::copy_n(&state.v[0][offset], bytes, &state.memory[start_of(bytes)]);
    };
    check({.name = join({"from byte ", offset}),
           .emit = write,
           .model = model,
           .memory_bytes = total,
           .borrowed = 1,
           .rounds = 2});
  }
}

TEST_P(EachTarget, WidensEveryCount) {
  struct Widening {
    DataType type;
    Lane from;
    Lane to;
  };
  for (const Widening& kind :
       {Widening{DataType::u8, u8, i16}, Widening{DataType::s8, i8, i16}, Widening{DataType::u8, u8, i32},
        Widening{DataType::s8, i8, i32}, Widening{DataType::s16, i16, i32}}) {
    const auto extend = [&](State& state, const Bytes& from, int count) {
      for (int lane = 0; lane < count; ++lane) kind.to.set(state.v[0], lane, kind.from.get(from, lane));
    };
    check({.name = join({"widen ", kind.type, " to ", kind.to.bytes}),
           .emit = [&](Emitter& emit, VectorSpan v, const Address&) { emit.widen(v[0], kind.type, kind.to.bytes); },
           .model = [&](State& state) { extend(state, {state.v[0].begin(), state.v[0].end()}, kind.to.count()); }});
    for (int count = 1; count * kind.to.bytes <= vector_bytes_; ++count) {
      check({.name = join({"load_widened ", count, " ", kind.type, " to ", kind.to.bytes}),
             .emit = [&](Emitter& emit, VectorSpan v,
                         const Address& memory) { emit.load_widened(v[0], memory, kind.type, kind.to.bytes, count); },
             .model = [&](State& state) { extend(state, state.memory, count); },
             .memory_bytes = count * kind.from.bytes,
             .specified_bytes = count * kind.to.bytes});
    }
  }
}

TEST_P(EachTarget, Broadcasts) {
  check({.name = "broadcast_32",
         .emit = [](Emitter& emit, VectorSpan v, const Address& memory) { emit.broadcast_32(v[0], memory); },
         .model = loads(target_.lanes(), 4, 0, 4),
         .memory_bytes = 4,
         .borrowed = 0});
  for (int bytes = 1; bytes <= segment_bytes; ++bytes) {
    check({.name = join({"broadcast_segment of ", bytes}),
           .emit = [&](Emitter& emit, VectorSpan v,
                       const Address& memory) { emit.broadcast_segment(v[0], memory, bytes); },
           .model = loads(vector_bytes_ / segment_bytes, bytes, 0, segment_bytes),
           .memory_bytes = bytes});
  }
}

TEST_P(EachTarget, LoadsSegments) {
  for (int count = 1; count * segment_bytes <= vector_bytes_; ++count) {
    for (int bytes = 1; bytes <= segment_bytes; ++bytes) {
      for (const int stride : {segment_bytes, 131}) {
        check({.name = join({count, " segments of ", bytes, " at a stride of ", stride}),
               .emit = [&](Emitter& emit, VectorSpan v,
                           const Address& memory) { emit.load_segments(v[0], memory, stride, count, bytes); },
               .model = loads(count, bytes, stride, segment_bytes),
               .memory_bytes = (count - 1) * stride + bytes,
               .specified_bytes = count * segment_bytes,
               .rounds = 2});
      }
    }
  }
}

TEST_P(EachTarget, GathersEveryCount) {
  constexpr int stride = 7;
  for (const int bytes : {1, 2, 4}) {
    for (int count = 1; count * bytes <= vector_bytes_; ++count) {
      check({.name = join({count, " elements of ", bytes}),
             .emit = [&](Emitter& emit, VectorSpan v,
                         const Address& memory) { emit.gather(v[0], memory, stride, bytes, count); },
             .model = loads(count, bytes, stride, bytes),
             .memory_bytes = (count - 1) * stride + bytes,
             .rounds = 2});
    }
  }
}

TEST_P(EachTarget, ConstantsRepeatTheirPatternAndAreShared) {
  static constexpr std::array<std::uint8_t, 3> pattern{1, 2, 3};
  const auto load_both = [](Emitter& emit, VectorSpan v, const Address&) {
    emit.load(v[0], emit.constant(pattern));
    emit.apply(isa::Op::bit_or, v[1], emit.constant(-1));
    EXPECT_EQ(emit.constant(std::int8_t{-1}), emit.constant(-1));
  };
  const auto model = [](State& state) {
    for (int byte = 0; byte < u8.count(); ++byte) state.v[0][byte] = pattern[byte % 3];
    state.v[1].fill(0xFF);
  };
  check({.name = "constant", .emit = load_both, .model = model});
}

}  // namespace
}  // namespace qkiln::testing
