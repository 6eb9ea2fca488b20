#include "isa/assembler.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <ranges>

#include "isa/base/aligned.h"
#include "isa/encoder.h"

namespace qkiln::isa {
namespace {

/// rbx, rbp and r12 to r15, in the System V convention.
constexpr std::array callee_saved{Scalar{3}, Scalar{5}, Scalar{12}, Scalar{13}, Scalar{14}, Scalar{15}};

/// With an instruction that does nothing, so that all of the code decodes.
void pad_to(Encoder& x86, std::size_t alignment) { x86.nop(-x86.getSize() % alignment); }

}  // namespace

Assembler::Assembler(const Target& target)
    : target_(target),
      encoder_(std::make_unique<Encoder>(target)),
      scalars_(0xFFFFU & ~(1U << arguments_register.number) & ~(1U << stack_register.number)),
      vectors_(~0U >> (32 - target.registers)) {
  // UBSan reads the bytes before a function that is called through a pointer, so they must be mapped.
  x86().nop();
}

Assembler::~Assembler() = default;

void Assembler::function(const Body& body) {
  pad_to(x86(), cache_line);
  entries_.push_back(x86().getSize());
  preserving(callee_saved, body);
  if (!x86().legacy) x86().vzeroupper();
  x86().ret();
}

Assembly Assembler::finish() {
  const std::size_t instruction_bytes = x86().getSize();
  pad_to(x86(), cache_line);
  x86().L(x86().constants);
  x86().ready();
  Assembly assembly{.instruction_bytes = instruction_bytes, .entries = entries_};
  assembly.bytes.resize(x86().getSize() + constants_.size());
  const auto rest = std::copy_n(x86().getCode(), x86().getSize(), assembly.bytes.begin());
  std::ranges::transform(constants_, rest, [](std::byte byte) { return std::to_integer<std::uint8_t>(byte); });
  return assembly;
}

Scoped<Scalar> Assembler::scalar(const Address& from) {
  Scoped<Scalar> result = scalar();
  load(result, from);
  return result;
}

Scoped<Scalar> Assembler::copy_of(Scalar from) {
  Scoped<Scalar> result = scalar();
  x86().mov(Encoder::of(result), Encoder::of(from));
  return result;
}

Address Assembler::constant_bytes(std::span<const std::byte> pattern) {
  std::array<std::byte, cache_line> widest{};
  const std::span vector = std::span(widest).first(vector_bytes());
  for (std::size_t start = 0; start < vector.size(); start += pattern.size()) {
    std::ranges::copy(pattern.first(std::min(pattern.size(), vector.size() - start)), vector.subspan(start).begin());
  }
  std::size_t offset = 0;
  while (offset < constants_.size() && std::memcmp(vector.data(), &constants_[offset], vector.size()) != 0) {
    offset += vector.size();
  }
  if (offset == constants_.size()) constants_.insert(constants_.end(), vector.begin(), vector.end());
  return {.offset = static_cast<Index>(offset)};
}

void Assembler::load(Scalar to, const Address& from) { x86().mov(Encoder::of(to), x86().of(from)); }
void Assembler::load_i32(Scalar to, const Address& from) { x86().movsxd(Encoder::of(to), x86().of(from, x86().dword)); }
void Assembler::add(Scalar to, Scalar amount) { x86().add(Encoder::of(to), Encoder::of(amount)); }
void Assembler::add(Scalar to, const Address& amount) { x86().add(Encoder::of(to), x86().of(amount)); }
void Assembler::prefetch(const Address& address) { x86().prefetcht0(x86().of(address)); }

void Assembler::add(Scalar to, Index amount) {
  if (amount != static_cast<std::int32_t>(amount)) {
    add(to, constant(amount));
  } else if (amount != 0) {
    x86().add(Encoder::of(to), static_cast<std::uint32_t>(amount));
  }
}

void Assembler::add_multiple(Scalar to, Scalar amount, int times) {
  const auto product = scalar();
  x86().imul(Encoder::of(product), Encoder::of(amount), times);
  add(to, product);
}

void Assembler::add_or_replace(Scalar to, Scalar a, const Address& b, Scalar otherwise) {
  load(to, b);
  add(to, a);
  x86().cmovs(Encoder::of(to), Encoder::of(otherwise));
}

void Assembler::count_down(Scalar counter, const Body& body) {
  xbyak::Label again;
  x86().L(again);
  body();
  x86().sub(Encoder::of(counter), 1);
  x86().jnz(again);
}

void Assembler::repeat(Index count, const Body& body) {
  if (count == 1) body();
  if (count <= 1) return;
  const auto counter = scalar();
  x86().mov(Encoder::of(counter), count);
  count_down(counter, body);
}

void Assembler::repeat(const Address& count, const Body& body) { count_down(scalar(count), body); }

void Assembler::consume(Scalar remaining, int step, const Body& body) {
  xbyak::Label again;
  xbyak::Label done;
  x86().sub(Encoder::of(remaining), step);
  x86().jl(done);
  x86().L(again);
  body();
  x86().sub(Encoder::of(remaining), step);
  x86().jge(again);
  x86().L(done);
  add(remaining, step);
}

void Assembler::repeat_until_negative(Scalar value, const Body& body) {
  xbyak::Label again;
  x86().L(again);
  body();
  x86().test(Encoder::of(value), Encoder::of(value));
  x86().jns(again);
}

void Assembler::if_equal(Scalar value, int to, const Body& body) {
  xbyak::Label done;
  x86().cmp(Encoder::of(value), to);
  x86().jne(done);
  body();
  x86().L(done);
}

void Assembler::if_set(const Address& flag, const Body& body) {
  xbyak::Label done;
  x86().cmp(x86().of(flag, x86().dword), 0);
  x86().je(done);
  body();
  x86().L(done);
}

void Assembler::preserving(std::span<const Scalar> registers, const Body& body) {
  for (const Scalar saved : registers) x86().push(Encoder::of(saved));
  body();
  for (const Scalar saved : std::views::reverse(registers)) x86().pop(Encoder::of(saved));
}

}  // namespace qkiln::isa
