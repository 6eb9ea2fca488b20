#include "trial.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "support/crash_note.h"
#include "support/elements.h"

namespace qkiln::testing {
namespace {

using Registers = std::array<Bits, 32>;

struct Arguments {
  Registers* registers = nullptr;
  std::uint8_t* memory = nullptr;
};

constexpr isa::Entry<Arguments> entry{};

isa::Assembly assemble(const isa::Target& target, const Trial& trial, bool highest) {
  isa::Emitter emit(target);
  emit.function(entry, [&] {
    const auto registers = emit.scalar(&Arguments::registers);
    std::vector<isa::Scoped<isa::Scalar>> passed_over;
    while (highest && passed_over.size() < 8) passed_over.push_back(emit.scalar());
    const auto memory = emit.scalar(&Arguments::memory);  // r12 has an encoding of its own.

    std::vector<std::optional<isa::Scoped<isa::Vector>>> taken(target.registers);
    for (auto& vector : taken) vector.emplace(emit.vector());
    const auto place = [&](std::size_t number) { return at(registers, static_cast<Index>(number * sizeof(Bits))); };
    std::vector<isa::Vector> held;
    for (int number = 0; number < target.registers; ++number) {
      auto& vector = taken[highest ? target.registers - 1 - number : number];
      emit.load(*vector, place(number));
      number < target.registers - trial.borrowed ? held.push_back(*vector) : vector.reset();
    }
    // EVEX scales a short displacement by a size that differs from instruction to instruction.
    const Index displacement = highest ? 64 : -64;
    emit.add(memory, -displacement);
    trial.emit(emit, held, at(memory, displacement));
    for (std::size_t number = 0; number < held.size(); ++number) emit.store(place(number), held[number]);
  });
  return emit.finish();
}

/// Random bits, where one lane in four is at the edge of some type.
void draw(std::span<std::uint8_t> bytes, Random& random) {
  static constexpr auto edges =
      std::to_array<std::uint32_t>({0, 1, 0x7F, 0x100, 0x8000, 0x10000, 0x7F7F7F7F, 0x7FFF7FFF, 0x7FFFFFFF, 0x80000000,
                                    0x80008000, 0x80808080, 0xFFFF7FFF, 0xFFFFFF7F, 0xFFFFFF80, 0xFFFFFFFF});
  random.fill(bytes);
  for (int lane = 0; lane < std::ssize(bytes) / 4; ++lane) {
    if (random.bits() % 4 == 0) u32.set(bytes, lane, edges[random.bits() % edges.size()]);
  }
}

std::string hexadecimal(std::span<const std::uint8_t> bytes) {
  std::string text;
  for (std::size_t byte = 0; byte < bytes.size(); ++byte) {
    if (byte % 4 == 0) text += ' ';
    text += {"0123456789abcdef"[bytes[byte] / 16], "0123456789abcdef"[bytes[byte] % 16]};
  }
  return text;
}

std::string describe(const std::string& what, std::span<const std::uint8_t> found,
                     std::span<const std::uint8_t> wanted) {
  const std::size_t start = (std::ranges::mismatch(found, wanted).in1 - found.begin()) / 16 * 16;
  const std::size_t bytes = std::min<std::size_t>(16, found.size() - start);
  return qkiln::join({"from byte ", start, ", ", what, " holds", hexadecimal(found.subspan(start, bytes)),
                      " in place of", hexadecimal(wanted.subspan(start, bytes))});
}

/// Empty if the code does what the model does.
std::string run(const isa::Code& code, const isa::Target& target, const Trial& trial, Random& random, bool at_end) {
  // Mapping pages for each run would take most of the time in an emulator.
  static const GuardedBuffer pages(4096);
  static const Registers bystanders = [&] {
    Registers junk{};
    for (Bits& bits : junk) Random(&bits - junk.data()).fill(bits);
    return junk;
  }();

  State state{.memory = Bytes(trial.memory_bytes)};
  for (Bits& bits : state.v) draw(bits, random);
  draw(state.memory, random);
  if (trial.prepare) trial.prepare(state, random);

  Registers actual = bystanders;
  std::ranges::copy(state.v, actual.begin());
  const std::span memory(at_end ? pages.end() - trial.memory_bytes : pages.begin(), state.memory.size());
  std::ranges::copy(state.memory, memory.begin());
  const Arguments arguments{.registers = &actual, .memory = memory.data()};
  code.call(entry, arguments);

  trial.model(state);
  if (trial.any_nan) {
    unify_nans(state.v[0], *trial.any_nan);
    unify_nans(actual[0], *trial.any_nan);
  }
  for (int number = 0; number < target.registers; ++number) {
    if (number > 0 && number <= trial.overwritten) continue;
    const Bits& expected = number < std::ssize(state.v) ? state.v[number] : bystanders[number];
    const std::size_t bytes = std::min(target.vector_bytes, number == 0 ? trial.specified_bytes : target.vector_bytes);
    if (std::memcmp(actual[number].data(), expected.data(), bytes) == 0) continue;
    return describe("v" + std::to_string(number), std::span(actual[number]).first(bytes),
                    std::span(expected).first(bytes));
  }
  return std::ranges::equal(memory, state.memory) ? "" : describe("memory", memory, state.memory);
}

}  // namespace

Index Lane::get(std::span<const std::uint8_t> from, int lane) const {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &from[lane * bytes], bytes);
  const int unused = 64 - 8 * bytes;
  return is_signed ? static_cast<Index>(bits << unused) >> unused : static_cast<Index>(bits);
}

void Lane::set(std::span<std::uint8_t> to, int lane, Index value) const {
  std::memcpy(&to[lane * bytes], &value, bytes);
}

Index Lane::saturate(Index value) const {
  const Index values = Index{1} << (8 * bytes);
  const Index least = is_signed ? -values / 2 : 0;
  return std::clamp(value, least, least + values - 1);
}

float get_f32(std::span<const std::uint8_t> from, int lane) {
  return std::bit_cast<float>(static_cast<std::uint32_t>(u32.get(from, lane)));
}

void set_f32(std::span<std::uint8_t> to, int lane, float value) {
  u32.set(to, lane, std::bit_cast<std::uint32_t>(value));
}

void EachTarget::check(const Trial& trial) const {
  Random random(1);
  for (const bool highest : {false, true}) {
    const CrashNote note(trial.name + (highest ? ", in the highest registers" : ", in the lowest registers"));
    try {
      const isa::Code code(assemble(target_, trial, highest));
      for (int round = 0; round < trial.rounds; ++round) {
        ASSERT_EQ(run(code, target_, trial, random, round % 2 == 0), "") << note.text();
      }
    } catch (const std::exception& error) {
      FAIL() << note.text() << ": " << error.what();
    }
  }
}

// A processor without SSE4.1 has no target.
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(EachTarget);
INSTANTIATE_TEST_SUITE_P(, EachTarget, each_of(tested_instruction_sets()), name_of_target);

}  // namespace qkiln::testing
