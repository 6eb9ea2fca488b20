// Loads, stores, constants and the ways to move lanes. Each trial's memory is exactly what the operation names.

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "isa/byte_table.h"
#include "isa/lanes.h"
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
      isa::ByteWriter writer(emit, v[0]);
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

TEST_P(EachTarget, WritesEveryPieceOfInterleavedSegments) {
  if (vector_bytes_ != 2 * isa::segment_bytes) GTEST_SKIP() << "it is for two segments";
  for (int cut = 0; cut <= vector_bytes_; ++cut) {
    const auto write = [&](Emitter& emit, VectorSpan v, const Address& memory) {
      isa::ByteWriter writer(emit, v[0]);
      writer.interleave_segments();
      writer.store(memory + cut, cut, vector_bytes_ - cut);
      writer.store(memory, 0, cut);
    };
    const auto model = [&](State& state) {
      for (int lane = 0; lane < target_.lanes(); ++lane) {
        i32.set(state.memory, lane, i32.get(state.v[0], lane % 2 * 4 + lane / 2));
      }
    };
    check({.name = join({"cut at ", cut}),
           .emit = write,
           .model = model,
           .memory_bytes = vector_bytes_,
           .specified_bytes = 0});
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
  check({.name = "a broadcast",
         .emit = [](Emitter& emit, VectorSpan v, const Address& memory) { emit.move(v[0], isa::Broadcast{memory}); },
         .model = loads(target_.lanes(), 4, 0, 4),
         .memory_bytes = 4,
         .borrowed = 0});
  for (int bytes = 1; bytes <= segment_bytes; ++bytes) {
    std::array<std::uint8_t, segment_bytes> specified{};
    std::fill_n(specified.begin(), bytes, 0xFF);
    check({.name = join({"broadcast_segment of ", bytes}),
           .emit =
               [&](Emitter& emit, VectorSpan v, const Address& memory) {
                 emit.broadcast_segment(v[0], memory, bytes);
                 emit.apply(isa::Op::bit_and, v[0], emit.constant(specified));
               },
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
  for (int bytes = 1; bytes <= vector_bytes_; bytes *= 2) {
    const int stride = bytes + 6;
    for (int count = 1; count * bytes <= vector_bytes_; ++count) {
      check({.name = join({count, " pieces of ", bytes}),
             .emit =
                 [&](Emitter& emit, VectorSpan v, const Address& memory) {
                   emit.gather(v[0], count, bytes, [&](int piece) { return memory + piece * stride; });
                 },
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

TEST_P(EachTarget, PacksWithSaturationIntoNaturalOrder) {
  for (const DataType type : {DataType::u8, DataType::s8, DataType::s16}) {
    const Lane narrow{size_of(type), type != DataType::u8};
    for (int count = 1; count <= 4 / narrow.bytes; ++count) {
      for (const int addend : {0, narrow.bytes == 1 ? 100 : 0}) {
        const auto emit_pack = [&](Emitter& emit, VectorSpan v, const Address&) {
          const isa::Operand words = emit.constant(static_cast<std::int16_t>(addend));
          pack(emit, v.first(count), type, addend != 0 ? std::optional(words) : std::nullopt);
          order_packed(emit, v[0], narrow.bytes);
        };
        const auto model = [&](State& state) {
          const auto before = state.v;
          for (int index = 0; index < count * target_.lanes(); ++index) {
            const Index value = i32.get(before[index / target_.lanes()], index % target_.lanes());
            narrow.set(state.v[0], index, narrow.saturate(value + addend));
          }
        };
        const auto draw_small = [](State& state, Random& random) {
          for (int index = 0; index < 4 * i32.count(); ++index) {
            if (!random.one_in(4)) i32.set(state.v[index % 4], index / 4, random.between(-300, 300));
          }
        };
        check({.name = join({count, " vectors plus ", addend, " to ", type}),
               .emit = emit_pack,
               .model = model,
               .prepare = draw_small,
               .specified_bytes = count * target_.lanes() * narrow.bytes,
               .overwritten = count - 1});
      }
    }
  }
}

TEST_P(EachTarget, PackUndoesUnpack) {
  for (const DataType type : {DataType::u8, DataType::s8}) {
    const auto there_and_back = [&](Emitter& emit, VectorSpan v, const Address&) {
      unpack(emit, v.first(4), type);
      pack(emit, v.first(4), type);
    };
    check({.name = join({type}), .emit = there_and_back, .model = [](State&) {}, .overwritten = 3});
  }
}

TEST_P(EachTarget, OrderForUnpackingUndoesOrderPacked) {
  check({.name = "there and back, then lanes that need no ordering",
         .emit =
             [](Emitter& emit, VectorSpan v, const Address&) {
               order_packed(emit, v[0], 1);
               order_for_unpacking(emit, v[0]);
               order_packed(emit, v[1], 4);
             },
         .model = [](State&) {}});
}

TEST_P(EachTarget, TransposesLanesWithinSegments) {
  const auto emit_transpose = [](Emitter& emit, VectorSpan v, const Address& memory) {
    const auto rows = transpose_lanes(emit, {v[0], v[1], v[2], v[3]});
    for (int row = 0; row < 4; ++row) emit.store(memory + row * emit.vector_bytes(), rows[row]);
  };
  const auto model = [&](State& state) {
    for (int index = 0; index < 4 * target_.lanes(); ++index) {
      const int lane = index % target_.lanes();
      u32.set(state.memory, index, u32.get(state.v[lane % 4], lane / 4 * 4 + index / target_.lanes()));
    }
  };
  check({.name = "transpose_lanes",
         .emit = emit_transpose,
         .model = model,
         .memory_bytes = 4 * vector_bytes_,
         .specified_bytes = 0,
         .overwritten = 3});
}

TEST_P(EachTarget, ShufflesBytes) {
  // Any negative number means zero, even one that is positive as a byte.
  const auto source_of = [](int byte) { return byte % 3 == 0 ? -200 : 15 - byte; };
  check({.name = "byte_shuffle",
         .emit = [&](Emitter& emit, VectorSpan v,
                     const Address&) { emit.apply(isa::Op::shuffle_bytes, v[0], v[1], byte_shuffle(emit, source_of)); },
         .model =
             [&](State& state) {
               for (int byte = 0; byte < u8.count(); ++byte) {
                 state.v[0][byte] = source_of(byte % 16) < 0 ? 0 : state.v[1][byte / 16 * 16 + source_of(byte % 16)];
               }
             }});
}

TEST_P(EachTarget, LooksUpEveryByte) {
  std::uint8_t next = 0;
  isa::ByteTable::Entries entries{};
  const auto prepare = [&](State& state, Random& random) {
    std::generate_n(state.v[0].begin(), vector_bytes_, [&] { return next++; });
    random.fill(entries);
    const isa::ByteTable table(target_, entries);
    std::memcpy(state.memory.data(), &table, sizeof(table));
  };
  check({.name = "ByteTable",
         .emit = [](Emitter& emit, VectorSpan v,
                    const Address& memory) { isa::ByteTable::emit_look_up(emit, v[0], memory); },
         .model =
             [&](State& state) {
               for (std::uint8_t& byte : state.v[0]) byte = entries[byte];
             },
         .prepare = prepare,
         .memory_bytes = sizeof(isa::ByteTable),
         .borrowed = 5,
         .rounds = 16});
}

}  // namespace
}  // namespace qkiln::testing
