#include "isa/cpu.h"

namespace qkiln::isa {

const Cpu& host_cpu() {
  static const Cpu cpu = probe_cpu();
  return cpu;
}

}  // namespace qkiln::isa
