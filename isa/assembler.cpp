#include "isa/assembler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/aligned.h"
#include "isa/encoder.h"

namespace qkiln::isa {
namespace {

constexpr std::uint32_t all_scalars =
    0xFFFFU & ~(1U << arguments_register.number | 1U << stack_register.number | 1U << frame_register.number);
/// Register 0 cannot mask an operation.
constexpr std::uint32_t variable_masks = (1U << Frame::first_constant_mask) - 2;

}  // namespace

Assembler::Assembler(const Target& target)
    : target_(target),
      encoder_(std::make_unique<Encoder>(target)),
      scalars_(all_scalars),
      vectors_(~0U >> (32 - target.registers)),
      masks_(variable_masks) {}

Assembler::~Assembler() = default;

void Assembler::function(int number, const void* arguments_type, Body body) {
  arguments_type_ = arguments_type;
  scalars_ = RegisterPool(all_scalars);
  frame_.emplace(x86());
  body();
  if (number >= std::ssize(entries_)) entries_.resize(number + 1);
  entries_[number] = frame_->close(scalars_);
  frame_.reset();
}

Scoped<Mask> Assembler::mask() { return Scoped<Mask>(x86().evex ? masks_ : vectors_); }

Assembly Assembler::finish() {
  const std::size_t instruction_bytes = x86().getSize();
  x86().nop(-instruction_bytes % cache_line);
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
  move(result, from);
  return result;
}

Address Assembler::variable(const Address& initial) {
  const Address place = local(sizeof(Index));
  const auto value = scalar(initial);
  store(place, value);
  return place;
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

void Assembler::load(Scalar to, const Address& from) {
  x86().with_scalar(from, 64, [&](const xbyak::Operand& value) { x86().mov(Encoder::of(to), value); });
}
void Assembler::store(const Address& to, Scalar from) { x86().mov(x86().of(to), Encoder::of(from)); }
void Assembler::load_i32(Scalar to, const Address& from) { x86().movsxd(Encoder::of(to), x86().of(from, x86().dword)); }
void Assembler::prefetch(const Address& line) { x86().prefetcht0(x86().of(line)); }
void Assembler::prefetch_to_l2(const Address& line) { x86().prefetcht1(x86().of(line)); }
void Assembler::move(Scalar to, Scalar from) { x86().mov(Encoder::of(to), Encoder::of(from)); }
void Assembler::subtract(Scalar from, Scalar amount) { x86().sub(Encoder::of(from), Encoder::of(amount)); }
void Assembler::invert_bits(Scalar value) { x86().not_(Encoder::of(value)); }
void Assembler::add(Scalar to, Scalar amount) { x86().add(Encoder::of(to), Encoder::of(amount)); }
void Assembler::add(Scalar to, const Address& amount) {
  x86().with_scalar(amount, 64, [&](const xbyak::Operand& value) { x86().add(Encoder::of(to), value); });
}

void Assembler::add(Scalar to, Index amount) {
  if (amount != static_cast<std::int32_t>(amount)) {
    add(to, constant(amount));
  } else if (amount != 0) {
    x86().add(Encoder::of(to), static_cast<std::uint32_t>(amount));
  }
}

void Assembler::multiply(Scalar to, const Address& factor) { x86().imul(Encoder::of(to), x86().of(factor)); }

void Assembler::add_multiple(Scalar to, const Address& amount, int times) {
  const auto product = scalar();
  x86().imul(Encoder::of(product), x86().of(amount), times);
  add(to, product);
}

void Assembler::add(const Address& to, std::int32_t amount) { x86().add(x86().of(to, x86().qword), amount); }

void Assembler::sum(Scalar to, Scalar base, std::initializer_list<Multiple> multiples) {
  for (auto [amount, times] : multiples) {
    for (; times > 0; base = to) {
      const int scale = largest_scale_in(times);
      x86().lea(Encoder::of(to), x86().ptr[Encoder::of(base) + Encoder::of(amount) * scale]);
      times -= scale;
    }
  }
  if (base != to) move(to, base);
}

void Assembler::move_if_any(Scalar to, Scalar from, Scalar bits, std::uint32_t mask) {
  x86().test(Encoder::of(bits).cvt32(), mask);
  x86().cmovnz(Encoder::of(to), Encoder::of(from));
}

void Assembler::count_down(Scalar counter, Body body) {
  xbyak::Label again;
  x86().L(again);
  body();
  x86().sub(Encoder::of(counter), 1);
  x86().jnz(again);
}

void Assembler::repeat(Index count, Body body) {
  if (count == 1) body();
  if (count <= 1) return;
  const auto counter = scalar();
  x86().mov(Encoder::of(counter), count);
  count_down(counter, body);
}

void Assembler::repeat(const Address& count, Body body) {
  const auto counter = scalar(count);
  count_down(counter, body);
}

void Assembler::repeat_outer(const Address& count, Body body) {
  const Address counter = variable(count);
  xbyak::Label again;
  x86().L(again);
  body();
  x86().sub(x86().of(counter, x86().qword), 1);
  x86().jnz(again);
}

void Assembler::consume(Scalar remaining, int step, Body body) {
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

void Assembler::repeat_unless_negative(Scalar value, Body body) {
  xbyak::Label again;
  xbyak::Label done;
  x86().test(Encoder::of(value), Encoder::of(value));
  x86().js(done);
  x86().L(again);
  body();
  x86().test(Encoder::of(value), Encoder::of(value));
  x86().jns(again);
  x86().L(done);
}

void Assembler::if_equal(Scalar value, int to, Body body) {
  x86().cmp(Encoder::of(value), to);
  if_zero_flag(body);
}

void Assembler::if_equal(const Address& value, int to, Body body) {
  x86().cmp(x86().of(value, x86().qword), to);
  if_zero_flag(body);
}

void Assembler::if_not_zero(Scalar value, Body body) {
  xbyak::Label done;
  x86().test(Encoder::of(value), Encoder::of(value));
  x86().jz(done);
  body();
  x86().L(done);
}

void Assembler::if_zero_flag(Body body) {
  xbyak::Label done;
  x86().jne(done);
  body();
  x86().L(done);
}

void Assembler::if_bits(Scalar bits, std::uint32_t mask, bool wants_any, Body body) {
  xbyak::Label done;
  x86().test(Encoder::of(bits).cvt32(), mask);
  wants_any ? x86().jz(done) : x86().jnz(done);
  body();
  x86().L(done);
}

void Assembler::if_set(const Address& flag, Body body, Body otherwise) {
  xbyak::Label unset;
  xbyak::Label done;
  x86().with_scalar(flag, 32, [&](const xbyak::Operand& value) { x86().cmp(value, 0); });
  x86().je(unset);
  body();
  if (otherwise) x86().jmp(done);
  x86().L(unset);
  if (otherwise) otherwise();
  x86().L(done);
}

void Assembler::preserving(std::span<const Scalar> registers, Body body) {
  std::vector<Address> places;
  for (const Scalar saved : registers) store(places.emplace_back(local(sizeof(Index))), saved);
  body();
  for (std::size_t index = 0; index < registers.size(); ++index) load(registers[index], places[index]);
}

}  // namespace qkiln::isa
