#include "isa/byte_table.h"

#include <algorithm>

#include "isa/encoder.h"

namespace qkiln::isa {
namespace {

constexpr int table_rows = 16;
constexpr int half_bytes = 128;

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

}  // namespace

/// Without wide permutes, a byte shuffle picks from one row of 16 entries, and gives 0 for a negative index. The index
/// falls by 16 from row to row, so an argument in row `r` meets the stored rows `r - 7` to `r`. Their exclusive or must
/// be the entry.
ByteTable::ByteTable(const Target& target, const Entries& entries) : stored_(entries) {
  if (target.encoding == Encoding::evex) return;
  for (int entry = segment_bytes; entry < std::ssize(entries); ++entry) {
    stored_[entry] ^= entries[entry - segment_bytes] ^ (entry >= half_bytes ? stored_[entry - half_bytes] : 0);
  }
}

void ByteTable::emit_look_up(Emitter& emit, Vector bytes, const Address& table) {
  if (emit.target().permutes_bytes) {
    emit_by_bytes(emit, bytes, table);
  } else {
    emit.x86().evex ? emit_by_words(emit, bytes, table) : emit_by_rows(emit, bytes, table);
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

void ByteTable::emit_by_rows(Emitter& emit, Vector bytes, const Address& table) {
  const auto index = emit.vector();
  const auto picked = emit.vector();
  const auto row_length = emit.vector();
  emit.move(index, bytes);
  emit.load(row_length, emit.constant(std::int8_t{segment_bytes}));
  for (int row = 0; row < table_rows; ++row) {
    const Vector into = row == 0 ? bytes : picked;
    // Wrapping brings the upper half's arguments into range. After that, what is negative must stay so.
    if (row > 0) emit.apply(row <= table_rows / 2 ? Op::subtract_i8 : Op::subtract_saturating_i8, index, row_length);
    emit.broadcast_segment(into, table + row * segment_bytes);
    emit.apply(Op::shuffle_bytes, into, index);
    if (row > 0) emit.apply(Op::bit_xor, bytes, picked);
  }
}

}  // namespace qkiln::isa
