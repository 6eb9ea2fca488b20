#include "isa/byte_table.h"

#include <algorithm>

#include "isa/encoder.h"

namespace qkiln::isa {
namespace {

constexpr int half_bytes = 128;
constexpr int quarter_bytes = 64;

/// Two permutes pick from the table's halves. A lane that one of them skips keeps its index for the other.
template <class Permute>
void pick_from_halves(Emitter& emit, Encoder& x, const Address& table, const xbyak::Opmask& in_upper_half,
                      const Permute& permute) {
  const auto first = emit.vector();
  for (const int start : {half_bytes, 0}) {
    emit.load(first, table + start);
    permute(x.of(first), x.of(table + start + emit.vector_bytes()));
    if (start != 0) x.knotq(in_upper_half, in_upper_half);
  }
}

/// In each pair of rows, the first takes the bytes of the second where this bit of `bytes` is set.
void choose_by_bit(Emitter& emit, Encoder& x, Vector bytes, int bit,
                   std::initializer_list<std::array<Vector, 2>> pairs) {
  const auto signs = emit.vector();
  emit.apply(Shift::left_16, signs, bytes, 7 - bit);
  if (x.legacy) x.pcmpgtb(x.of(signs), x.of(emit.constant(std::int8_t{-1})));
  for (const auto& [first, second] : pairs) {
    if (!x.legacy) {
      x.vpblendvb(x.of(first), x.of(first), x.of(second), x.of(signs));
      continue;
    }
    // The legacy blend takes its mask in one fixed register. This mask is set where the bit is not.
    emit.apply(Op::bit_xor, first, second);
    emit.apply(Op::bit_and, first, signs);
    emit.apply(Op::bit_xor, first, second);
  }
}

}  // namespace

/// Without wide permutes, a byte shuffle picks from one row of 16 entries, and gives 0 for a negative index. Each
/// quarter of the stored table has an index of its own, which is negative unless the argument lies in certain quarters:
///
///     stored quarter     1                     0           2           3
///     index              x - 64, saturated     x           x - 64      x - 128
///     is met by          1                     0 and 1     1 and 2     2 and 3
///
/// The exclusive or of what an argument meets must be its entry. Its bits 4 and 5 then choose among a quarter's rows.
ByteTable::ByteTable(const Target& target, const Entries& entries) : stored_(entries) {
  if (target.encoding == Encoding::evex) return;
  for (int entry = 0; entry < quarter_bytes; ++entry) {
    const auto in = [&](int quarter) -> std::uint8_t& { return stored_[quarter * quarter_bytes + entry]; };
    in(2) ^= in(3);
    in(1) ^= in(0) ^ in(2);
  }
}

void ByteTable::emit_look_up(Emitter& emit, Vector bytes, const Address& table, VectorSpan spent) {
  if (emit.target().permutes_bytes) {
    emit_by_bytes(emit, bytes, table);
  } else {
    emit.x86().evex ? emit_by_words(emit, bytes, table) : emit_by_rows(emit, bytes, table, spent);
  }
}

void ByteTable::emit_by_bytes(Emitter& emit, Vector bytes, const Address& table) {
  Encoder& x = emit.x86();
  const auto mask = emit.mask();
  const xbyak::Opmask half = Encoder::of(mask);
  x.vpmovb2m(half, x.of(bytes));
  pick_from_halves(emit, x, table, half,
                   [&](const auto& first, const auto& second) { x.vpermi2b(x.of(bytes) | half, first, second); });
}

/// The table is 128 words of two entries each. The even and the odd bytes each fetch their words, and then move the
/// entry that their lowest bit selects to their own place.
void ByteTable::emit_by_words(Emitter& emit, Vector bytes, const Address& table) {
  Encoder& x = emit.x86();
  const auto mask = emit.mask();
  const xbyak::Opmask chosen = Encoder::of(mask);
  const Vectors words = emit.vectors(2);
  const auto bit = [&](int number) { return x.of(emit.constant(static_cast<std::uint16_t>(1U << number))); };
  for (const int parity : {0, 1}) {
    const xbyak::Xmm word = x.of(words[parity]);
    x.vpsrlw(word, x.of(bytes), 8 * parity + 1);
    x.vptestmw(chosen, x.of(bytes), bit(8 * parity + 7));
    pick_from_halves(emit, x, table, chosen,
                     [&](const auto& first, const auto& second) { x.vpermi2w(word | chosen, first, second); });
    parity == 0 ? x.vptestmw(chosen, x.of(bytes), bit(0)) : x.vptestnmw(chosen, x.of(bytes), bit(8));
    parity == 0 ? x.vpsrlw(word | chosen, word, 8) : x.vpsllw(word | chosen, word, 8);
  }
  constexpr std::uint8_t first_selects = 0xCA;
  emit.load(bytes, emit.constant(std::uint16_t{0x00FF}));
  x.vpternlogd(x.of(bytes), x.of(words[0]), x.of(words[1]), first_selects);
}

void ByteTable::emit_by_rows(Emitter& emit, Vector bytes, const Address& table, VectorSpan spent) {
  const Vectors borrowed = emit.vectors(spent.empty() ? 4 : 3);
  const std::array rows{borrowed[0], borrowed[1], borrowed[2], spent.empty() ? borrowed[3] : spent[0]};
  const auto pick = [&](Vector into, int quarter, int row, Vector index) {
    emit.broadcast_segment(into, table + quarter * quarter_bytes + row * segment_bytes);
    emit.apply(Op::shuffle_bytes, into, index);
  };
  const Address quarter_length = emit.constant(std::int8_t{quarter_bytes});
  {
    const auto scratch = emit.vector();
    emit.apply(Op::subtract_saturating_i8, scratch, bytes, quarter_length);
    for (int row = 0; row < std::ssize(rows); ++row) pick(rows[row], 1, row, scratch);
    for (const int quarter : {0, 2, 3}) {
      if (quarter > 0) emit.apply(Op::subtract_i8, bytes, quarter_length);
      for (int row = 0; row < std::ssize(rows); ++row) {
        pick(scratch, quarter, row, bytes);
        emit.apply(Op::bit_xor, rows[row], scratch);
      }
    }
  }
  choose_by_bit(emit, emit.x86(), bytes, 4, {{rows[0], rows[1]}, {rows[2], rows[3]}});
  choose_by_bit(emit, emit.x86(), bytes, 5, {{rows[0], rows[2]}});
  emit.move(bytes, rows[0]);
}

}  // namespace qkiln::isa
