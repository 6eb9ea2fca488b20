// Replaces isa/host_cpu.cpp in the tests. Few processors and no emulator at hand have AVX-VNNI, but AVX-512 VNNI has
// the same instructions in another encoding, so that the avx_vnni backend can run wherever avx512_vnni does.

#include "isa/cpu.h"
#include "isa/target.h"

namespace qkiln::isa {

const Cpu& host_cpu() {
  static const Cpu host = [] {
    Cpu cpu = probe_cpu();
    if (!cpu.avx_vnni && missing_for(Isa::avx512_vnni, cpu).empty()) cpu.avx_vnni = cpu.avx_vnni_stand_in = true;
    return cpu;
  }();
  return host;
}

}  // namespace qkiln::isa
