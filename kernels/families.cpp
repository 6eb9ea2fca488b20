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
  const std::array candidates{Candidate("dense", dense::choose_format(weights, target)),
                              Candidate("cropped", cropped::choose_format(weights, target)),
                              Candidate("depthwise", depthwise::choose_format(weights, target)),
                              Candidate("winograd", winograd::choose_format(weights, target))};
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

PackedBlock::PackedBlock(const AnyFormat& format, const WeightReader& weights, const isa::Target& target)
    : channels_(weights.filter().outputs()) {
  std::visit(
      [&](const auto& known) {
        bytes_.resize(sums_bytes() + packed_bytes(known, weights, target));
        pack(known, weights, target,
             {.sums = {array_at<ChannelSum>(bytes_.data()), channels_},
              .bytes = std::span(bytes_).subspan(sums_bytes())});
      },
      format);
}

PackedView PackedBlock::view() const {
  return {.sums = {array_at<ChannelSum>(bytes_.data()), channels_}, .bytes = std::span(bytes_).subspan(sums_bytes())};
}

}  // namespace qkiln::kernels
