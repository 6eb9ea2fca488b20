#include "engine/selection.h"

#include "isa/base/text.h"
#include "isa/target.h"

namespace qkiln::engine {

Selection select_backend(const isa::Cpu& cpu, Isa limit, std::string_view denial) {
  Selection selection{.available = {Isa::portable}};
  std::string passed_over;
  for (const Isa isa : {Isa::sse41, Isa::avx2, Isa::avx_vnni, Isa::avx512_vnni}) {
    const std::string_view obstacle = denial.empty() ? isa::missing_for(isa, cpu) : denial;
    if (obstacle.empty()) selection.available.push_back(isa);
    if (isa > limit) continue;
    if (obstacle.empty()) {
      selection.isa = isa;
      passed_over.clear();
    } else if (!passed_over.ends_with(obstacle)) {
      passed_over += join({"; not ", to_string(isa), ": ", obstacle});
    }
  }
  selection.reason = selection.isa == selection.available.back()
                         ? "the best that runs here"
                         : join({"limited to ", to_string(limit), " by max_isa or QKILN_ISA"});
  selection.reason += passed_over;
  return selection;
}

}  // namespace qkiln::engine
