#include <cpuinfo.h>

#include <stdexcept>

#include "peers.h"

namespace qkiln::bench {

void limit_cpuinfo(Isa isa) {
  if (!cpuinfo_initialize()) throw std::runtime_error("cpuinfo cannot read this processor's features");
  cpuinfo_x86_isa& has = cpuinfo_isa;
  has.amx_tile = has.amx_int8 = has.avx10_1 = has.avx10_2 = has.avx_vnni_int8 = has.avx_vnni_int16 = false;
  has.xop = has.fma4 = false;
  if (isa != Isa::avx512_vnni) has.avx512vbmi = has.avx512vnni = false;
  if (isa != Isa::avx512_vnni && isa != Isa::avx512) {
    has.avx512f = has.avx512cd = has.avx512bw = has.avx512dq = has.avx512vl = false;
  }
  if (isa != Isa::avx512_vnni && isa != Isa::avx_vnni) has.avxvnni = false;
  if (isa == Isa::sse41) has.avx = has.avx2 = has.fma3 = has.f16c = false;
}

}  // namespace qkiln::bench
