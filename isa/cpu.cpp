#include "isa/cpu.h"

#include <cpuid.h>
#include <cpuinfo_x86.h>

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

void read_caches(Cpu& cpu) {
  const cpu_features::CacheInfo caches = cpu_features::GetX86CacheInfo();
  for (int index = 0; index < caches.size; ++index) {
    const cpu_features::CacheLevelInfo& cache = caches.levels[index];
    if (cache.cache_type != cpu_features::CPU_FEATURE_CACHE_DATA &&
        cache.cache_type != cpu_features::CPU_FEATURE_CACHE_UNIFIED) {
      continue;
    }
    if (cache.level == 1) cpu.l1_bytes = cache.cache_size;
    if (cache.level == 2) cpu.l2_bytes = cache.cache_size;
  }
}

}  // namespace

Cpu probe_cpu() {
  constexpr unsigned ymm_states = 0x06;
  constexpr unsigned zmm_states = 0xE6;
  constexpr unsigned avx_vnni_bit = 1U << 4;
  const cpu_features::X86Features features = cpu_features::GetX86Info().features;
  const Leaf basic = read_leaf(1);
  const unsigned states = saved_register_states(basic);

  // Without XSAVE, cpu_features reads the SSE flags from /proc/cpuinfo, which under an emulator describes the host.
  // It hides AVX when the system does not save its registers, and version 0.7 does not know AVX-VNNI.
  Cpu cpu{
      .name = brand_name(),
      .ssse3 = has_bits(basic.ecx, bit_SSSE3),
      .sse41 = has_bits(basic.ecx, bit_SSE4_1),
      .avx2 = features.avx2 != 0,
      .fma = features.fma3 != 0,
      .f16c = features.f16c != 0,
      .avx_vnni = read_leaf(7).eax >= 1 && has_bits(read_leaf(7, 1).eax, avx_vnni_bit),
      .avx512 = features.avx512f != 0 && features.avx512bw != 0 && features.avx512vl != 0 && features.avx512dq != 0,
      .avx512_vnni = features.avx512vnni != 0,
      .os_saves_ymm = has_bits(states, ymm_states),
      .os_saves_zmm = has_bits(states, zmm_states),
  };
  read_caches(cpu);
  return cpu;
}

}  // namespace qkiln::isa
