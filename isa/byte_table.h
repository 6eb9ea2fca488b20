#pragma once

#include <array>
#include <cstdint>

#include "isa/emitter.h"

namespace qkiln::isa {

/// A function from bytes to bytes, laid out for one target's way of looking it up.
class alignas(64) ByteTable {
 public:
  /// By the bits of the argument.
  using Entries = std::array<std::uint8_t, 256>;

  ByteTable() = default;
  ByteTable(const Target& target, const Entries& entries);

  /// Replaces each byte by its entry in the `ByteTable` at this address. It borrows up to five registers,
  /// or four if there is a `spent` one to overwrite.
  static void emit_look_up(Emitter& emit, Vector bytes, const Address& table, VectorSpan spent = {});

 private:
  static void emit_by_bytes(Emitter& emit, Vector bytes, const Address& table);
  static void emit_by_words(Emitter& emit, Vector bytes, const Address& table);
  static void emit_by_rows(Emitter& emit, Vector bytes, const Address& table, VectorSpan spent);

  Entries stored_{};
};

}  // namespace qkiln::isa
