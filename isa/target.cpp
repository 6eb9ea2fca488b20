#include "isa/target.h"

#include <algorithm>
#include <array>
#include <utility>

#include "isa/base/names.h"

namespace qkiln {
namespace {

constexpr auto isa_names = std::to_array<std::string_view>({"portable", "sse41", "avx2", "avx_vnni", "avx512_vnni"});

/// Each of oneDNN's levels maps to the best backend that needs nothing beyond it.
constexpr auto isa_aliases = std::to_array<std::pair<std::string_view, Isa>>({
    {"auto", Isa::avx512_vnni},
    {"all", Isa::avx512_vnni},
    {"default", Isa::avx512_vnni},
    {"sse4.1", Isa::sse41},
    {"avx", Isa::sse41},
    {"avx512_core", Isa::avx2},
    {"avx2_vnni", Isa::avx_vnni},
    {"avx2_vnni_2", Isa::avx_vnni},
    {"avx512_core_vnni", Isa::avx512_vnni},
    {"avx512_core_bf16", Isa::avx512_vnni},
    {"avx512_core_fp16", Isa::avx512_vnni},
    {"avx512_core_amx", Isa::avx512_vnni},
    {"avx512_core_amx_fp16", Isa::avx512_vnni},
    {"avx10_1_512", Isa::avx512_vnni},
    {"avx10_1_512_amx", Isa::avx512_vnni},
    {"avx10_1_512_amx_fp16", Isa::avx512_vnni},
    {"avx10_2", Isa::avx512_vnni},
    {"avx10_2_512", Isa::avx512_vnni},
    {"avx10_2_512_amx_2", Isa::avx512_vnni},
});

bool equal_in_any_case(std::string_view given, std::string_view lower) {
  return std::ranges::equal(given, lower,
                            [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a - 'A' + 'a' : a) == b; });
}

}  // namespace

std::string_view to_string(Isa isa) { return name_in(isa_names, isa, "isa"); }

Isa parse_isa(std::string_view name) {
  for (std::size_t position = 0; position < isa_names.size(); ++position) {
    if (equal_in_any_case(name, isa_names[position])) return static_cast<Isa>(position);
  }
  for (const auto& [alias, isa] : isa_aliases) {
    if (equal_in_any_case(name, alias)) return isa;
  }
  fail(Status::invalid_argument, {"isa \"", name, "\" is not one of auto, ", listed(isa_names)});
}

namespace isa {

Target target_for(Isa isa, const Cpu& cpu) {
  Target target{.isa = isa, .vector_bytes = 32, .registers = 16, .encoding = Encoding::vex};
  switch (isa) {
    case Isa::portable:
      fail(Status::internal, {"portable has no target"});
    case Isa::sse41:
      target.vector_bytes = 16;
      target.encoding = Encoding::legacy;
      break;
    case Isa::avx2:
      break;
    case Isa::avx_vnni:
      target.fused_dot = true;
      target.dot_encoding = cpu.avx_vnni_stand_in ? Encoding::evex : Encoding::vex;
      break;
    case Isa::avx512_vnni:
      target.vector_bytes = 64;
      target.registers = 32;
      target.fused_dot = true;
      target.encoding = target.dot_encoding = Encoding::evex;
      break;
  }
  // Hypervisors report all sorts of sizes, and old processors a shared L2 of megabytes.
  constexpr std::int64_t kib = 1024;
  target.l1_bytes = cpu.l1_bytes > 0 ? std::clamp(cpu.l1_bytes, 16 * kib, 64 * kib) : 32 * kib;
  target.l2_bytes = cpu.l2_bytes > 0 ? std::clamp(cpu.l2_bytes, 256 * kib, 2048 * kib) : 256 * kib;
  return target;
}

std::string_view missing_for(Isa isa, const Cpu& cpu) {
  if (isa == Isa::portable) return {};
  if (!cpu.ssse3 || !cpu.sse41) return "the processor lacks SSSE3 or SSE4.1";
  if (isa == Isa::sse41) return {};
  if (!cpu.os_saves_ymm) return "AVX is absent, or the operating system has not enabled it";
  if (!cpu.avx2 || !cpu.fma || !cpu.f16c) return "the processor lacks AVX2, FMA or F16C";
  if (isa == Isa::avx2) return {};
  if (isa == Isa::avx_vnni) return cpu.avx_vnni ? "" : "the processor lacks AVX-VNNI";
  if (!cpu.os_saves_zmm) return "AVX-512 is absent, or the operating system has not enabled it";
  if (!cpu.avx512) return "the processor lacks AVX-512 F, BW, VL or DQ";
  return cpu.avx512_vnni ? "" : "the processor lacks AVX-512 VNNI";
}

}  // namespace isa
}  // namespace qkiln
