#include "kernels/families.h"

#include <algorithm>
#include <cmath>

namespace qkiln::kernels {
namespace {

template <class Format>
Bid bid_of(std::string_view family, const Offer<Format>& offer) {
  return {.family = family, .cycles = offer.cycles, .refusal = offer.format ? "" : offer.refusal};
}

}  // namespace

std::vector<std::string> Choice::passed_over() const {
  std::vector<std::string> reasons;
  for (const Bid& bid : bids) {
    if (bid.family.empty() || &bid == &bids[format.index()]) continue;
    reasons.push_back(bid.refusal.empty() ? join({bid.family, ": it would take about ",
                                                  std::llround(100 * bid.cycles / cycles), "% of the time"})
                                          : join({bid.family, ": ", bid.refusal}));
  }
  return reasons;
}

Choice choose_family(const WeightReader& weights, const isa::Target& target) {
  if (weights.view().is_matrix) {
    const Offer<dense::Format> dense = dense::choose_format(weights, target);
    return {.format = *dense.format, .cycles = dense.cycles};
  }
  const auto depthwise = depthwise::choose_format(weights, target);
  const auto winograd = winograd::choose_format(weights, target);
  const auto direct = direct::choose_format(weights, target);
  // These two sample the weights, unless they cannot win.
  const double rival_cycles = std::min({direct.cycles, depthwise.cycles, winograd.cycles});
  const auto dense = dense::choose_format(weights, target, rival_cycles);
  const auto cropped = cropped::choose_format(weights, target, std::min(rival_cycles, dense.cycles));

  Choice choice{.format = *dense.format,
                .cycles = dense.cycles,
                .bids = {bid_of("dense", dense), bid_of("cropped", cropped), bid_of("direct", direct),
                         bid_of("depthwise", depthwise), bid_of("winograd", winograd)}};
  const auto take_if_cheaper = [&](const auto& offer) {
    if (offer.cycles >= choice.cycles) return;
    choice.format = *offer.format;
    choice.cycles = offer.cycles;
  };
  take_if_cheaper(cropped);
  take_if_cheaper(depthwise);
  take_if_cheaper(winograd);
  take_if_cheaper(direct);
  return choice;
}

PackedBlock pack(const Choice& choice, const WeightReader& weights, const isa::Target& target) {
  return std::visit([&](const auto& format) { return pack(format, weights, target); }, choice.format);
}

}  // namespace qkiln::kernels
