#include "isa/cpu.h"

#include <cpuid.h>
#include <cpuinfo_x86.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace qkiln::isa {
namespace {

struct Leaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

/// All zero if the processor has no such leaf.
Leaf read_leaf(unsigned leaf, unsigned subleaf = 0) {
  Leaf result;
  __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
  return result;
}

bool has_bits(unsigned word, unsigned bits) { return (word & bits) == bits; }

unsigned saved_register_states(const Leaf& basic) {
  if (!has_bits(basic.ecx, bit_OSXSAVE)) return 0;
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

std::string brand_name() {
  const std::array leaves{read_leaf(0x80000002), read_leaf(0x80000003), read_leaf(0x80000004), Leaf{}};
  std::array<char, sizeof leaves> letters{};
  std::memcpy(letters.data(), leaves.data(), sizeof leaves);
  std::string name = letters.data();
  name.erase(0, name.find_first_not_of(' '));
  name.erase(name.find_last_not_of(' ') + 1);
  return name;
}

/// Of cpu_features it calls only `GetX86Info`, which has no indirect branch; see cmake/dependencies.cmake.
Features read_features() {
  constexpr unsigned ymm_states = 0x06;
  constexpr unsigned zmm_states = 0xE6;
  constexpr unsigned avx_vnni_bit = 1U << 4;
  const cpu_features::X86Features known = cpu_features::GetX86Info().features;
  const Leaf basic = read_leaf(1);
  const unsigned states = saved_register_states(basic);

  Features features = 0;
  const auto note = [&](Features feature, bool is_present) { features |= is_present ? feature : 0; };
  // Without XSAVE, cpu_features reads the SSE flags from /proc/cpuinfo, which under an emulator describes the host.
  // It hides AVX when the system does not save its registers, and version 0.7 does not know AVX-VNNI.
  note(feature::ssse3, has_bits(basic.ecx, bit_SSSE3));
  note(feature::sse41, has_bits(basic.ecx, bit_SSE4_1));
  note(feature::ymm_state, has_bits(states, ymm_states));
  note(feature::zmm_state, has_bits(states, zmm_states));
  note(feature::avx_vnni, read_leaf(7).eax >= 1 && has_bits(read_leaf(7, 1).eax, avx_vnni_bit));
  note(feature::avx2, known.avx2 != 0);
  note(feature::fma, known.fma3 != 0);
  note(feature::f16c, known.f16c != 0);
  note(feature::avx512, known.avx512f != 0 && known.avx512bw != 0 && known.avx512vl != 0 && known.avx512dq != 0);
  note(feature::avx512_vnni, known.avx512vnni != 0);
  note(feature::avx512_vbmi, known.avx512vbmi != 0);
  return features;
}

}  // namespace

const Cpu& host_cpu() {
  static const Cpu cpu{.name = brand_name(),
                       .features = read_features(),
                       .l1_bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE),
                       .l2_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE)};
  return cpu;
}

}  // namespace qkiln::isa
