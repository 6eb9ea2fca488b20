#include "kernels/product/format.h"

#include <array>
#include <cmath>

#include "base/names.h"
#include "kernels/output/stage.h"

namespace qkiln::kernels::product {

std::string_view to_string(Arithmetic arithmetic) {
  static constexpr auto names =
      std::to_array<std::string_view>({"words", "bytes", "shifted", "listed", "mirrored", "signed"});
  return name_in(names, arithmetic, "arithmetic");
}

int tile_pixels(const isa::Target& target, isa::Operands operands, int vectors, int spare, int constants) {
  // Doubled steps keep their sources in the dot product's registers, and need hold only one vector of weights.
  int loaded = vectors + 1;
  if (operands == isa::Operands::doubled_bytes) loaded = 1 + isa::DotProduct::borrowed_for_two(vectors);
  const int for_step = loaded + constants + isa::DotProduct::registers(target, operands);
  return std::min((target.registers - std::max(for_step, spare)) / vectors, target.tuning.product.most_tile_pixels);
}

double step_cycles(const isa::Target& target, const Format& format, const StepCount& steps) {
  if (!format.is_listed()) return step_cycles(target, format.operands());
  const double share = steps.doubled / std::max(steps.all, 1.0);
  return std::lerp(step_cycles(target, isa::Operands::bytes), step_cycles(target, isa::Operands::doubled_bytes),
                   share) -
         (format.panel_vectors > 1 ? target.tuning.product.shared_broadcast_cycles : 0);
}

int best_panel_vectors(const isa::Target& target, isa::Operands operands, Index outputs, Index all_pixels) {
  const isa::ProductTuning& tuning = target.tuning.product;
  const auto pixels = [&](Index vectors) {
    return tile_pixels(target, operands, static_cast<int>(vectors), OutputStage::spare_registers(target, {}));
  };
  const bool are_few = all_pixels > 0 && all_pixels <= tuning.most_exact_pixels;
  // For each pixel and step. A core does as many loads as multiplies in a cycle.
  const auto panel_cost = [&](Index vectors) {
    if (vectors == 0) return 0.0;
    const double loads = 1 + real(vectors) / real(are_few ? all_pixels : pixels(vectors));
    return std::max(real(vectors), loads) + loads * tuning.hidden_load_share;
  };
  const Index total = ceil_div(outputs, target.lanes());
  const auto cost = [&](int vectors) {
    return real(total / vectors) * panel_cost(vectors) + panel_cost(total % vectors);
  };
  int best = 1;
  for (int vectors = 2; vectors <= std::min<Index>(total, tuning.most_panel_vectors); ++vectors) {
    if (pixels(vectors) >= (are_few ? all_pixels : tuning.least_tile_pixels) && cost(vectors) < cost(best))
      best = vectors;
  }
  return best;
}

}  // namespace qkiln::kernels::product
