// The choice of a backend, for processors that this machine is not.

#include "engine/selection.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "isa/base/arithmetic.h"
#include "isa/target.h"
#include "support/checks.h"

namespace qkiln::testing {
namespace {

using engine::select_backend;
using isa::Cpu;

using Feature = bool Cpu::*;

Cpu without(const std::vector<Feature>& absent) {
  Cpu cpu{.ssse3 = true,
          .sse41 = true,
          .avx2 = true,
          .fma = true,
          .f16c = true,
          .avx_vnni = true,
          .avx512 = true,
          .avx512_vnni = true,
          .os_saves_ymm = true,
          .os_saves_zmm = true};
  for (const Feature feature : absent) cpu.*feature = false;
  return cpu;
}

struct Machine {
  std::vector<Feature> absent;
  std::vector<Isa> available;
  const char* reason;
};

const std::vector<Machine>& machines() {
  using enum Isa;
  static const std::vector<Machine> all{
      {{}, {portable, sse41, avx2, avx_vnni, avx512_vnni}, "the best"},
      {{&Cpu::ssse3}, {portable}, "lacks SSSE3"},
      {{&Cpu::sse41}, {portable}, "SSE4.1"},
      {{&Cpu::os_saves_ymm}, {portable, sse41}, "not avx2: AVX is absent, or the operating system has not enabled"},
      {{&Cpu::avx2}, {portable, sse41}, "lacks AVX2"},
      {{&Cpu::fma}, {portable, sse41}, "FMA"},
      {{&Cpu::f16c}, {portable, sse41}, "F16C"},
      {{&Cpu::avx_vnni, &Cpu::avx512_vnni}, {portable, sse41, avx2}, "lacks AVX-512 VNNI"},
      {{&Cpu::avx_vnni, &Cpu::os_saves_zmm}, {portable, sse41, avx2}, "lacks AVX-VNNI"},
      {{&Cpu::avx_vnni}, {portable, sse41, avx2, avx512_vnni}, "the best"},
      {{&Cpu::avx512, &Cpu::avx512_vnni}, {portable, sse41, avx2, avx_vnni}, "lacks AVX-512 F"},
      {{&Cpu::avx512}, {portable, sse41, avx2, avx_vnni}, "BW"},
      {{&Cpu::os_saves_zmm}, {portable, sse41, avx2, avx_vnni}, "AVX-512 is absent, or the operating system"},
  };
  return all;
}

constexpr std::array all_isas{Isa::portable, Isa::sse41, Isa::avx2, Isa::avx_vnni, Isa::avx512_vnni};

TEST(Selection, TakesTheBestBackendAndSaysWhatTheOthersLack) {
  for (const Machine& machine : machines()) {
    SCOPED_TRACE(machine.reason);
    const Cpu cpu = without(machine.absent);
    const engine::Selection selection = select_backend(cpu, Isa::avx512_vnni, "");
    EXPECT_EQ(selection.isa, machine.available.back());
    EXPECT_EQ(selection.available, machine.available);
    EXPECT_NE(selection.reason.find(machine.reason), std::string::npos) << selection.reason;
    for (const Isa isa : all_isas) {
      EXPECT_EQ(isa::missing_for(isa, cpu).empty(), std::ranges::count(machine.available, isa) == 1);
    }
  }
}

TEST(Selection, ALimitGivesTheBestBackendAtOrBelowIt) {
  for (const Machine& machine : machines()) {
    for (const Isa limit : all_isas) {
      const engine::Selection selection = select_backend(without(machine.absent), limit, "");
      SCOPED_TRACE(selection.reason);
      EXPECT_EQ(selection.isa, *(std::ranges::upper_bound(machine.available, limit) - 1));
      EXPECT_EQ(selection.available, machine.available);
      EXPECT_EQ(selection.reason.starts_with("limited to"), limit < machine.available.back());
    }
  }
}

TEST(Selection, DeniedExecutableMemoryLeavesPortableAndIsNamedOnce) {
  const engine::Selection selection = select_backend(without({}), Isa::avx512_vnni, "no pages");
  EXPECT_EQ(selection.isa, Isa::portable);
  EXPECT_EQ(selection.available, std::vector{Isa::portable});
  EXPECT_TRUE(selection.reason.ends_with("no pages")) << selection.reason;
  EXPECT_EQ(selection.reason.find("no pages"), selection.reason.rfind("no pages"));
}

TEST(Target, CacheSizesAreUsableWhateverIsReported) {
  for (const Index reported : {Index{0}, Index{-1}, Index{1}, Index{1} << 40}) {
    const isa::Target target = isa::target_for(Isa::avx2, {.l1_bytes = reported, .l2_bytes = reported});
    EXPECT_GE(target.l1_bytes, 4096) << reported;
    EXPECT_GT(target.l2_bytes, target.l1_bytes) << reported;
    EXPECT_LT(target.l2_bytes, 1 << 26) << reported;
  }
  const isa::Target usual = isa::target_for(Isa::avx2, {.l1_bytes = 48 << 10, .l2_bytes = 1280 << 10});
  EXPECT_EQ(usual.l1_bytes, 48 << 10);
  EXPECT_EQ(usual.l2_bytes, 1280 << 10);
}

TEST(Target, OnlyTheStandInChangesTheEncodingOfAvxVnni) {
  EXPECT_EQ(isa::target_for(Isa::avx_vnni, without({})).dot_encoding, isa::Encoding::vex);
  const isa::Target stand_in = isa::target_for(Isa::avx_vnni, {.avx_vnni_stand_in = true});
  EXPECT_EQ(stand_in.dot_encoding, isa::Encoding::evex);
  EXPECT_EQ(stand_in.encoding, isa::Encoding::vex);
  EXPECT_FALSE(isa::probe_cpu().avx_vnni_stand_in);
}

TEST(Target, PortableHasNone) {
  EXPECT_TRUE(is_refused([] { static_cast<void>(isa::target_for(Isa::portable, {})); }, "portable", Status::internal));
}

}  // namespace
}  // namespace qkiln::testing
