#pragma once

// The only place that includes Xbyak. A program that links qkiln statically may carry another Xbyak, of another version
// or configuration, so ours gets a namespace of its own.
#define Xbyak qkiln_xbyak
#define XBYAK_NO_OP_NAMES
#define XBYAK_DONT_USE_MMAP_ALLOCATOR
#include <xbyak/xbyak.h>
#undef Xbyak

#include <algorithm>
#include <variant>

#include "isa/emitter.h"

namespace qkiln::isa {

namespace xbyak = qkiln_xbyak;

/// Ordinary heap memory: Xbyak's default would be writable and executable at once.
struct HeapAllocator final : xbyak::Allocator {
  std::uint8_t* alloc(std::size_t size) override { return new std::uint8_t[size]; }
  // NOLINTNEXTLINE(readability-non-const-parameter): Xbyak's signature.
  void free(std::uint8_t* bytes) override { delete[] bytes; }
  bool useProtect() const override { return false; }
};

/// Xbyak's code generator, and the translation of our operands to its own.
class Encoder final : public xbyak::CodeGenerator {
 public:
  explicit Encoder(const Target& target)
      : CodeGenerator(initial_bytes, xbyak::AutoGrow, &allocator()),
        legacy(target.encoding == Encoding::legacy),
        evex(target.encoding == Encoding::evex),
        vector_bytes_(target.vector_bytes) {
    setDefaultJmpNEAR(true);
  }

  /// On a target with mask registers.
  [[nodiscard]] static xbyak::Opmask of(Mask mask) { return xbyak::Opmask(mask.number); }
  [[nodiscard]] static xbyak::Reg64 of(Scalar scalar) { return xbyak::Reg64(scalar.number); }
  [[nodiscard]] xbyak::Xmm of(Vector vector) const { return of(vector, vector_bytes_); }

  /// For instructions that do not exist on 16 bytes.
  [[nodiscard]] xbyak::Ymm wide(Vector vector) const {
    return evex ? xbyak::Ymm(vector.number, xbyak::Operand::ZMM, 512) : xbyak::Ymm(vector.number);
  }

  /// The narrowest form of the register that holds this many bytes.
  [[nodiscard]] static xbyak::Xmm of(Vector vector, int bytes) {
    if (bytes > 32) return xbyak::Xmm(vector.number, xbyak::Operand::ZMM, 512);
    return bytes > 16 ? xbyak::Xmm(vector.number, xbyak::Operand::YMM, 256) : xbyak::Xmm(vector.number);
  }

  [[nodiscard]] xbyak::Address of(const isa::Address& address) { return of(address, ptr); }

  [[nodiscard]] xbyak::Address of(const isa::Address& address, const xbyak::AddressFrame& frame) {
    const auto offset = static_cast<std::int32_t>(address.offset);
    ensure(offset == address.offset, "a displacement within 32 bits");
    if (!address.base) return frame[rip + constants + offset];
    const xbyak::RegExp sum =
        address.index ? of(*address.base) + of(*address.index) * address.scale : xbyak::RegExp(of(*address.base));
    return frame[sum + static_cast<std::size_t>(offset)];
  }

  /// Calls `encode` with Xbyak's form of the operand. Only EVEX has a form for a broadcast.
  template <class Encode>
  void with(const isa::Operand& operand, const Encode& encode) {
    if (const auto* vector = std::get_if<Vector>(&operand)) {
      encode(of(*vector));
    } else if (const auto* address = std::get_if<isa::Address>(&operand)) {
      const std::optional<Vector> held = find(held_vectors, *address);
      held ? encode(of(*held)) : encode(of(*address));
    } else {
      ensure(evex, "a target that broadcasts operands");
      encode(of(std::get<Broadcast>(operand).from, ptr_b));
    }
  }

  /// Likewise for so many bits of a scalar in memory.
  template <class Encode>
  void with_scalar(const isa::Address& address, int bits, const Encode& encode) {
    const std::optional<Scalar> held = find(held_scalars, address);
    held ? encode(of(*held).changeBit(bits)) : encode(of(address, xbyak::AddressFrame(bits)));
  }

  /// See `Invariants`.
  template <class Register>
  using Held = std::vector<std::pair<isa::Address, Register>>;

  Held<Vector> held_vectors;
  Held<Scalar> held_scalars;
  const bool legacy;
  const bool evex;
  xbyak::Label constants;

 private:
  static constexpr std::size_t initial_bytes = 8192;

  template <class Register>
  static std::optional<Register> find(const Held<Register>& held, const isa::Address& address) {
    const auto found = std::ranges::find(held, address, &Held<Register>::value_type::first);
    return found != held.end() ? std::optional(found->second) : std::nullopt;
  }

  static HeapAllocator& allocator() {
    // Never destroyed, since threads may still generate code while the program exits.
    static auto* const stateless = new HeapAllocator;
    return *stateless;
  }

  int vector_bytes_;
};

}  // namespace qkiln::isa
