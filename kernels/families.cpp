#include "kernels/families.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace qkiln::kernels {
namespace {

struct Candidate {
  template <class Format>
  Candidate(std::string_view name, const Offer<Format>& offer)
      : family(name), format(offer.format), cycles(offer.format ? offer.cycles : HUGE_VAL), refusal(offer.refusal) {}

  std::string_view family;
  std::optional<AnyFormat> format;
  double cycles;
  std::string_view refusal;
};

}  // namespace

Choice choose_family(const WeightReader& weights, const isa::Target& target) {
  if (weights.view().is_matrix) {
    const Offer<dense::Format> dense = dense::choose_format(weights, target);
    return {.format = *dense.format, .cycles = dense.cycles};
  }
  const Candidate depthwise("depthwise", depthwise::choose_format(weights, target));
  const Candidate winograd("winograd", winograd::choose_format(weights, target));
  // These two sample the weights, unless they cannot win.
  const double rival_cycles = std::min(depthwise.cycles, winograd.cycles);
  const Candidate dense("dense", dense::choose_format(weights, target, rival_cycles));
  const Candidate cropped("cropped", cropped::choose_format(weights, target, std::min(rival_cycles, dense.cycles)));
  const std::array candidates{dense, cropped, depthwise, winograd};
  const Candidate& best = *std::ranges::min_element(candidates, {}, &Candidate::cycles);
  Choice choice{.format = *best.format, .cycles = best.cycles};
  for (const Candidate& other : candidates) {
    if (&other == &best) continue;
    choice.passed_over.push_back(other.format ? join({other.family, ": it would take about ",
                                                      std::llround(100 * other.cycles / best.cycles), "% of the time"})
                                              : join({other.family, ": ", other.refusal}));
  }
  return choice;
}

PackedBlock pack(const Choice& choice, const WeightReader& weights, const isa::Target& target) {
  return std::visit([&](const auto& format) { return pack(format, weights, target); }, choice.format);
}

}  // namespace qkiln::kernels
