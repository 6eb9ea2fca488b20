// Scalars, control flow, the pools of registers, and executable memory.

#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "qkiln/tiles.h"
#include "support/checks.h"
#include "trial.h"

namespace qkiln::testing {

// The linker's --wrap sends this program's calls through the watched functions.
// NOLINTBEGIN(misc-use-internal-linkage): the linker must see them.
void* real_mmap(void* start, std::size_t bytes, int protection, int flags, int file, off_t offset) asm("__real_mmap");
void* watched_mmap(void* start, std::size_t bytes, int protection, int flags, int file,
                   off_t offset) asm("__wrap_mmap");
int real_mprotect(void* start, std::size_t bytes, int protection) asm("__real_mprotect");
int watched_mprotect(void* start, std::size_t bytes, int protection) asm("__wrap_mprotect");
// NOLINTEND(misc-use-internal-linkage)

namespace {

using isa::Emitter;
using isa::Scalar;

std::vector<int>* requested_protections = nullptr;

constexpr Index slot = sizeof(std::int32_t);
using Tallies = std::array<std::int32_t, 6>;

struct TallyArguments {
  std::int32_t* tallies = nullptr;
  Index value = 0;
};

constexpr isa::Entry<TallyArguments> tally_entry{};

/// Tests use scalars as addresses, and count how often each one is reached.
void tally(Emitter& emit, const isa::Address& address) {
  const auto count = emit.vector();
  emit.load_partial(count, address, slot);
  emit.apply(isa::Op::add_i32, count, emit.constant(1));
  emit.store_partial(address, count, slot);
}

using Program = std::function<void(Emitter& emit, Scalar tallies, const isa::Address& value)>;

Tallies run(const isa::Target& target, Index value, const Program& program) {
  Emitter emit(target);
  emit.function(tally_entry, [&] {
    const auto start = emit.scalar(&TallyArguments::tallies);
    program(emit, start, emit.argument(&TallyArguments::value));
  });
  Tallies tallies{};
  const TallyArguments arguments{.tallies = tallies.data(), .value = value};
  isa::Code(emit.finish()).call(tally_entry, arguments);
  return tallies;
}

TEST_P(EachTarget, AddsScalarsOfAllSizes) {
  constexpr Index far = Index{1} << 40;
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const auto start = emit.copy_of(tallies);
    emit.add(tallies, Index{0});
    tally(emit, at(tallies));
    emit.add(tallies, far + slot);
    emit.add(tallies, value);
    tally(emit, at(tallies));
    emit.add(tallies, Index{INT32_MIN});
    emit.add(tallies, Index{INT32_MAX} + 1 + slot);
    tally(emit, at(tallies));
    const auto amount = emit.scalar(value);
    emit.add_multiple(tallies, value, -2);
    emit.add(tallies, amount);
    emit.add(tallies, amount);
    tally(emit, at(tallies, slot));
    emit.add(amount, far + 6 * slot);
    tally(emit, {.base = start, .index = amount, .offset = -slot});
  };
  EXPECT_EQ(run(target_, -far, program), (Tallies{1, 1, 1, 1, 0, 1}));
}

TEST_P(EachTarget, AddressesScaleTheirIndex) {
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const auto index = emit.scalar(value);
    for (const int scale : {2, 4, 8}) tally(emit, isa::Address{.base = tallies, .index = index, .scale = scale} + slot);
  };
  EXPECT_EQ(run(target_, 2, program), (Tallies{0, 0, 1, 1, 0, 1}));
}

TEST_P(EachTarget, MultipliesByMemory) {
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const auto offset = emit.scalar(emit.constant(-slot));
    emit.multiply(offset, value);
    emit.prefetch_to_l2(at(offset));
    tally(emit, {.base = tallies, .index = offset});
  };
  EXPECT_EQ(run(target_, -2, program), (Tallies{0, 0, 1}));
}

TEST_P(EachTarget, LoadOf32BitsExtendsTheSign) {
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const auto offset = emit.scalar();
    emit.load_i32(offset, value);
    tally(emit, {.base = tallies, .index = offset, .offset = 3 * slot});
  };
  EXPECT_EQ(run(target_, 0x1234'FFFFFFFC, program), (Tallies{0, 0, 1}));
}

TEST_P(EachTarget, AFlagChoosesOneOfTwoBodies) {
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const isa::Address variable = emit.variable(value);
    emit.add(variable, -5);
    emit.if_set(variable, [&] { tally(emit, at(tallies)); }, [&] { tally(emit, at(tallies, slot)); });
  };
  EXPECT_EQ(run(target_, 6, program), Tallies{1});
  EXPECT_EQ(run(target_, 5, program), (Tallies{0, 1}));
}

TEST_P(EachTarget, AllBitsOfARegisterCountAgainstZero) {
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const auto loaded = emit.scalar(value);
    emit.if_not_zero(loaded, [&] { tally(emit, at(tallies)); });
  };
  EXPECT_EQ(run(target_, Index{1} << 40, program), Tallies{1});
  EXPECT_EQ(run(target_, 0, program), Tallies{});
}

TEST_P(EachTarget, SumsMultiplesOfRegisters) {
  for (Index times = 0; times < 20; ++times) {
    const Program program = [&](Emitter& emit, Scalar tallies, const isa::Address& value) {
      const auto forth = emit.scalar(value);
      const auto back = emit.scalar(emit.constant(-slot));
      const auto sum = emit.scalar(emit.constant(Index{0}));
      emit.sum(sum, tallies, {{forth, times}, {back, times / 4 * 4}});
      tally(emit, at(sum));
    };
    Tallies expected{};
    expected.at(times % 4) = 1;
    EXPECT_EQ(run(target_, slot, program), expected) << times;
  }
}

TEST_P(EachTarget, BitsChooseBodiesAndRegisters) {
  constexpr std::uint32_t mask = 1U << 26 | 2;
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const auto bits = emit.scalar(value);
    emit.if_any(bits, mask, [&] { tally(emit, at(tallies)); });
    emit.if_none(bits, mask, [&] { tally(emit, at(tallies, slot)); });
    const auto other = emit.copy_of(tallies);
    emit.add(other, slot);
    emit.move_if_any(tallies, other, bits, mask);
    tally(emit, at(tallies, 2 * slot));
  };
  EXPECT_EQ(run(target_, 2, program), (Tallies{1, 0, 0, 1}));
  EXPECT_EQ(run(target_, 1 << 26, program), (Tallies{1, 0, 0, 1}));
  EXPECT_EQ(run(target_, ~Index{mask}, program), (Tallies{0, 1, 1}));
}

TEST_P(EachTarget, InvertedBitsAreThoseThatWereClear) {
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const auto bits = emit.scalar(value);
    emit.invert_bits(bits);
    emit.store(at(tallies), bits);
  };
  EXPECT_EQ(run(target_, ~(Index{1} << 40 | 5), program), (Tallies{5, 1 << 8}));
}

TEST_P(EachTarget, LoopsRunAsOftenAsTheySay) {
  for (const int count : {1, 2, 7, 9}) {
    const Program program = [&](Emitter& emit, Scalar tallies, const isa::Address& value) {
      const auto mark = [&](int number) { return [&, number] { tally(emit, at(tallies, number * slot)); }; };
      emit.repeat(count - 1, mark(0));
      emit.repeat_outer(value, [&] { emit.repeat(value, [&] { emit.repeat(count, mark(1)); }); });
      const auto remaining = emit.scalar(value);
      emit.consume(remaining, 3, mark(2));
      emit.consume(remaining, 1, mark(3));
      emit.if_equal(remaining, 0, mark(4));
      emit.load(remaining, value);
      // The second loop finds it negative from the start.
      for (int loop = 0; loop < 2; ++loop) {
        emit.repeat_unless_negative(remaining, [&] {
          mark(5)();
          emit.add(remaining, -2);
        });
      }
    };
    EXPECT_EQ(run(target_, count, program),
              (Tallies{count - 1, count * count * count, count / 3, count % 3, 1, count / 2 + 1}));
  }
}

TEST_P(EachTarget, ConditionsReadTheirOwnWidth) {
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const auto loaded = emit.scalar(value);
    emit.if_equal(loaded, -1, [&] { tally(emit, at(tallies)); });
    emit.if_set(value, [&] { tally(emit, at(tallies, slot)); });
    emit.if_equal(value, -1, [&] { tally(emit, at(tallies, 2 * slot)); });
  };
  EXPECT_EQ(run(target_, -1, program), (Tallies{1, 1, 1}));
  EXPECT_EQ(run(target_, UINT32_MAX, program), (Tallies{0, 1}));
  EXPECT_EQ(run(target_, 0x1000000, program), (Tallies{0, 1}));
  EXPECT_EQ(run(target_, Index{1} << 32, program), Tallies{});
}

TEST_P(EachTarget, EveryScalarIsUsableAndCanBePreserved) {
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address&) {
    std::vector<isa::Scoped<Scalar>> copies;
    while (copies.size() < 12) copies.push_back(emit.copy_of(tallies));
    emit.add(copies[0], slot);
    emit.preserving(std::vector<Scalar>(copies.begin(), copies.end()), [&] {
      for (const auto& copy : copies) {
        emit.add(copy, 2 * slot);
        tally(emit, at(copy));
      }
    });
    for (const auto& copy : copies) tally(emit, at(copy));
    tally(emit, at(copies[0], 3 * slot));
    EXPECT_TRUE(is_refused([&] { static_cast<void>(emit.scalar()); }, "free register", Status::internal));
  };
  EXPECT_EQ(run(target_, 0, program), (Tallies{11, 1, 11, 1, 1}));
}

TEST_P(EachTarget, LocalsAreApartAndAlignedAndSurvivePreserving) {
  const Program program = [](Emitter& emit, Scalar tallies, const isa::Address& value) {
    const isa::Address pointer = emit.local(sizeof(Index));
    const isa::Address ones = emit.local(emit.vector_bytes());
    const auto vector = emit.vector();
    emit.store(pointer, tallies);
    emit.load(vector, emit.constant(1));
    emit.store(ones, vector);
    emit.preserving({&tallies, 1}, [&] {
      emit.load(tallies, pointer);
      emit.add(tallies, value);
      emit.apply(isa::Op::add_i32, vector, ones);
      emit.store_partial(at(tallies), vector, slot);
    });
    tally(emit, at(tallies));
  };
  EXPECT_EQ(run(target_, 2 * slot, program), (Tallies{1, 0, 2}));
}

TEST_P(EachTarget, AFieldOfOtherArgumentsIsAnError) {
  const Program program = [](Emitter& emit, Scalar, const isa::Address&) {
    static_cast<void>(emit.scalar(&Range::end));
  };
  EXPECT_TRUE(is_refused([&] { run(target_, 0, program); }, "this function's arguments", Status::internal));
}

TEST_P(EachTarget, VectorsReturnToTheirPoolOnceAndRunOutWithAnError) {
  Emitter emit(target_);
  {
    std::optional<isa::Scoped<isa::Vector>> moved_from(emit.vector());
    const isa::Scoped<isa::Vector> one = std::move(*moved_from);
    moved_from.reset();
    const isa::Vectors rest = emit.vectors(target_.registers - 1);
    EXPECT_EQ(std::count(rest.begin(), rest.end(), one), 0);
    EXPECT_EQ(emit.free_vectors(), 0);
    EXPECT_TRUE(is_refused([&] { static_cast<void>(emit.vector()); }, "free register", Status::internal));
  }
  EXPECT_EQ(emit.free_vectors(), target_.registers);
  EXPECT_TRUE(is_refused([&] { static_cast<void>(emit.vectors(33)); }, "free register", Status::internal));
}

TEST_P(EachTarget, ADisplacementBeyond32BitsIsAnError) {
  Emitter emit(target_);
  EXPECT_TRUE(is_refused([&] { emit.load(Scalar{}, at(Scalar{}, Index{1} << 31)); }, "displacement", Status::internal));
}

TEST_P(EachTarget, LongFunctionsShareConstantsAndKeepTheirNumbers) {
  Emitter emit(target_);
  for (int number = 0; number < 3; ++number) {
    emit.function(isa::Entry<TallyArguments>{number}, [&] {
      const auto tallies = emit.scalar(&TallyArguments::tallies);
      emit.repeat(2, [&] {
        for (int time = 0; time < 300; ++time) tally(emit, at(tallies, number * slot));
      });
    });
  }
  const isa::Assembly assembly = emit.finish();
  EXPECT_LT(assembly.bytes.size() - assembly.instruction_bytes, 64 + vector_bytes_);
  const isa::Code code(assembly);
  Tallies tallies{};
  const TallyArguments arguments{.tallies = tallies.data()};
  for (const int number : {2, 0, 2}) code.call(isa::Entry<TallyArguments>{number}, arguments);
  EXPECT_EQ(tallies, (Tallies{600, 0, 1200}));
}

TEST_P(EachTarget, PagesAreNeverWritableAndExecutable) {
  std::vector<int> protections;
  requested_protections = &protections;
  run(target_, 0, [](Emitter& emit, Scalar tallies, const isa::Address&) {
    for (int time = 0; time < 1000; ++time) tally(emit, at(tallies));  // Enough for Xbyak's buffer to grow.
  });
  requested_protections = nullptr;
  EXPECT_EQ(protections, (std::vector{PROT_READ | PROT_WRITE, PROT_READ | PROT_EXEC}));
}

}  // namespace

void* watched_mmap(void* start, std::size_t bytes, int protection, int flags, int file, off_t offset) {
  if (requested_protections != nullptr) requested_protections->push_back(protection);
  return real_mmap(start, bytes, protection, flags, file, offset);
}

int watched_mprotect(void* start, std::size_t bytes, int protection) {
  if (requested_protections != nullptr) requested_protections->push_back(protection);
  return real_mprotect(start, bytes, protection);
}

}  // namespace qkiln::testing
