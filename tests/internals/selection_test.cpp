// The choice of a backend, for processors that this machine is not.

#include "engine/selection.h"

#include <gtest/gtest.h>

#include <array>

#include "base/arithmetic.h"
#include "isa/target.h"

namespace qkiln::testing {
namespace {

using engine::select_backend;
using isa::Cpu;

namespace feature = isa::feature;
using enum Isa;

Cpu without(isa::Features absent) { return {.features = ~absent}; }

struct Machine {
  isa::Features absent;
  std::vector<Isa> available;
  const char* reason;
};

TEST(Selection, TakesTheBestBackendAndSaysWhatTheOthersLack) {
  const std::vector<Machine> machines{
      {0, {portable, sse41, avx2, avx512, avx_vnni, avx512_vnni}, "the best"},
      {feature::ssse3, {portable}, "lacks SSSE3"},
      {feature::sse41, {portable}, "SSE4.1"},
      {feature::ymm_state, {portable, sse41}, "avx512_vnni: AVX is absent, or the operating system has not enabled"},
      {feature::avx2, {portable, sse41}, "lacks AVX2"},
      {feature::fma, {portable, sse41}, "FMA"},
      {feature::f16c, {portable, sse41}, "F16C"},
      {feature::avx_vnni | feature::avx512_vnni, {portable, sse41, avx2, avx512}, "lacks AVX-512 VNNI"},
      {feature::avx_vnni | feature::zmm_state, {portable, sse41, avx2}, "lacks AVX-VNNI"},
      {feature::avx_vnni | feature::avx512_vbmi, {portable, sse41, avx2, avx512, avx512_vnni}, "the best"},
      {feature::avx512, {portable, sse41, avx2, avx_vnni}, "lacks AVX-512 F, BW"},
      {feature::zmm_state, {portable, sse41, avx2, avx_vnni}, "AVX-512 is absent, or the operating system"},
  };
  for (const Machine& machine : machines) {
    const engine::Selection selection = select_backend(without(machine.absent), avx512_vnni, "");
    EXPECT_EQ(selection.isa, machine.available.back()) << machine.reason;
    EXPECT_EQ(selection.available, machine.available) << machine.reason;
    EXPECT_NE(selection.reason.find(machine.reason), std::string::npos) << selection.reason;
  }
}

TEST(Selection, EachLimitPicksWhatItAlwaysDid) {
  static constexpr std::array limits{"portable", "sse41", "avx2", "avx512_core", "avx_vnni", "avx512_vnni", "auto"};
  struct Processor {
    const char* name;
    isa::Features absent;
    std::array<Isa, limits.size()> picks;
  };
  for (const auto& [name, absent, picks] : std::initializer_list<Processor>{
           {"Haswell", feature::avx512 | feature::avx_vnni, {portable, sse41, avx2, avx2, avx2, avx2, avx2}},
           {"Skylake-X",
            feature::avx512_vnni | feature::avx_vnni,
            {portable, sse41, avx2, avx512, avx2, avx512, avx512}},
           {"Cascade Lake", feature::avx_vnni, {portable, sse41, avx2, avx512, avx2, avx512_vnni, avx512_vnni}},
           {"Alder Lake", feature::avx512, {portable, sse41, avx2, avx2, avx_vnni, avx_vnni, avx_vnni}},
           {"Sapphire Rapids", 0, {portable, sse41, avx2, avx512, avx_vnni, avx512_vnni, avx512_vnni}}}) {
    for (std::size_t place = 0; place < limits.size(); ++place) {
      const engine::Selection selection = select_backend(without(absent), parse_isa(limits[place]), "");
      EXPECT_EQ(selection.isa, picks[place]) << name << " limited to " << limits[place];
      EXPECT_EQ(selection.reason.starts_with("limited to"), picks[place] != picks.back()) << selection.reason;
    }
  }
}

TEST(Selection, DeniedExecutableMemoryLeavesPortableAndIsNamedOnce) {
  const engine::Selection selection = select_backend(without(0), Isa::avx512_vnni, "no pages");
  EXPECT_EQ(selection.isa, Isa::portable);
  EXPECT_EQ(selection.available, std::vector{Isa::portable});
  EXPECT_TRUE(selection.reason.ends_with("no pages")) << selection.reason;
  EXPECT_EQ(selection.reason.find("no pages"), selection.reason.rfind("no pages"));
}

TEST(Target, CacheSizesAreUsableWhateverIsReported) {
  for (const Index reported : {Index{0}, Index{-1}, Index{1}, Index{1} << 40}) {
    const isa::Target target = isa::backend_for(avx2).target_on({.l1_bytes = reported, .l2_bytes = reported});
    EXPECT_GE(target.l1_bytes, 4096) << reported;
    EXPECT_GT(target.l2_bytes, target.l1_bytes) << reported;
    EXPECT_LT(target.l2_bytes, 1 << 26) << reported;
  }
  const isa::Target usual = isa::backend_for(avx2).target_on({.l1_bytes = 48 << 10, .l2_bytes = 1280 << 10});
  EXPECT_EQ(usual.l1_bytes, 48 << 10);
  EXPECT_EQ(usual.l2_bytes, 1280 << 10);
}

TEST(Target, OnlyAvx512VnniUsesVbmiAndOnlyWhereItIs) {
  for (const isa::Backend& backend : isa::backends().subspan(1)) {
    EXPECT_EQ(backend.target_on(without(0)).permutes_bytes, backend.isa == avx512_vnni);
    EXPECT_FALSE(backend.target_on(without(feature::avx512_vbmi)).permutes_bytes);
  }
}

}  // namespace
}  // namespace qkiln::testing
