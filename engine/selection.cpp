#include "engine/selection.h"

#include <map>

#include "base/text.h"

namespace qkiln::engine {

Selection select_backend(const isa::Cpu& cpu, Isa limit, std::string_view denial) {
  Selection selection;
  std::map<std::string_view, std::string> passed_over;  // The backends that each obstacle stops.
  for (const isa::Backend& backend : isa::backends()) {
    const std::string_view obstacle = backend.generates_code() && !denial.empty() ? denial : backend.missing_on(cpu);
    if (obstacle.empty()) selection.available.push_back(backend.isa);
    if (!backend.is_allowed_by(isa::backend_for(limit))) continue;
    if (obstacle.empty()) {
      selection.isa = backend.isa;
      passed_over.clear();
    } else {
      std::string& names = passed_over[obstacle];
      names += join({names.empty() ? "" : ", ", backend.target.name});
    }
  }
  selection.reason = selection.isa == selection.available.back()
                         ? "the best that runs here"
                         : join({"limited to ", to_string(limit), " by max_isa or QKILN_ISA"});
  for (const auto& [obstacle, names] : passed_over) selection.reason += join({"; not ", names, ": ", obstacle});
  return selection;
}

}  // namespace qkiln::engine
