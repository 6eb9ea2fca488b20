#include "kernels/normalization/driver.h"

#include <algorithm>

#include "base/aligned.h"
#include "kernels/combination.h"

namespace qkiln::kernels::normalization {
namespace {

/// Enough rows for their chains of dependent instructions to overlap, and for short ones to hide a call.
constexpr Index most_rows = 64;

Work work_of(const NormalizationProblem& problem, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  // In units of an output stage: softmax raises each value to a power.
  const double stages = problem.kind == NormalizationKind::softmax ? 4 : 2;
  return {.rows = problem.pixels,
          .cycles_each = real(ceil_div(problem.channels, target.lanes())) * stages * cycles.output + cycles.call};
}

/// A box stays in L1 from one pass to the next, and so do its powers.
Index box_rows_of(const NormalizationProblem& problem, const isa::Target& target) {
  const Index room =
      spec_for(problem, target).keeps_powers ? most_powers / 2 : target.of_l1(target.tuning.dense.l1_share);
  return std::clamp<Index>(room / round_up(problem.channels, target.lanes()), 1, most_rows);
}

/// A row of the work is a pixel.
class Driver final : public NormalizationKernel {
 public:
  Driver(const NormalizationProblem& problem, const isa::Target& target, isa::SharedCode code)
      : Kernel(target.name, to_string(problem.kind), work_of(problem, target)),
        problem_(problem),
        box_rows_(box_rows_of(problem, target)),
        code_(std::move(code)) {}

  void run(const NormalizationCall& call, const Share& share) const override {
    alignas(cache_line) std::array<float, most_powers> powers;
    for (Index pixel = share.rows.begin; pixel < share.rows.end; pixel += box_rows_) {
      std::array<RowState, most_rows> storage{};
      const std::span states(storage.data(), std::min(box_rows_, share.rows.end - pixel));
      const Arguments box{.src = call.src + pixel * problem_.src_pixel_stride,
                          .states = states.data(),
                          .powers = powers.data(),
                          .rows = std::ssize(states),
                          .rate = call.rate};
      find_factors(box, states, call.values);
      normalize(box, call, pixel);
    }
  }

 private:
  using Totals = std::array<std::array<std::int64_t, 2>, most_rows>;

  /// Runs a pass over stretches of the rows, and adds up each row's results by `combine`.
  template <class Combine>
  [[nodiscard]] Totals run_pass(isa::Entry<Arguments> pass, Arguments box, const Combine& combine) const {
    Totals totals{};
    for (Index first = 0; first < problem_.channels; first += box.length, box.src += box.length) {
      box.length = std::min(most_length, problem_.channels - first);
      box.src_gap = problem_.src_pixel_stride - box.length;
      code_->call(pass, box);
      for (Index row = 0; row < box.rows; ++row) {
        for (const int each : {0, 1}) {
          const std::int64_t result = box.states[row].results[each];
          totals[row][each] = first == 0 ? result : combine(totals[row][each], result);
        }
      }
    }
    return totals;
  }

  void find_factors(const Arguments& box, std::span<RowState> states, const NormalizationValues& values) const {
    if (problem_.kind == NormalizationKind::layer_norm) {
      const Totals sums = run_pass(Spec::sum, box, std::plus());
      for (std::size_t row = 0; row < states.size(); ++row) {
        states[row].factors = PixelFactors::of_layer_norm(problem_.channels, sums[row][0], sums[row][1], values);
      }
      return;
    }
    const Totals largest = run_pass(Spec::find_largest, box, std::ranges::max);
    for (std::size_t row = 0; row < states.size(); ++row)
      states[row].factors.centre = static_cast<float>(largest[row][0]);
    const Totals sums = run_pass(Spec::sum, box, std::plus());
    for (std::size_t row = 0; row < states.size(); ++row) {
      states[row].factors = PixelFactors::of_softmax(static_cast<std::int32_t>(largest[row][0]),
                                                     (sums[row][0] << low_bits) + sums[row][1]);
    }
  }

  void normalize(Arguments box, const NormalizationCall& call, Index pixel) const {
    const NormalizationValues& values = call.values;
    const int element_bytes = size_of(problem_.dst_type);
    box.dst = call.dst + pixel * problem_.dst_pixel_stride * element_bytes;
    box.length = problem_.channels;
    box.src_gap = problem_.src_pixel_stride - box.length;
    box.dst_gap = (problem_.dst_pixel_stride - box.length) * element_bytes;
    box.gains = values.gains.data();
    box.biases = values.biases.data();
    box.has_gains = values.gains.empty() ? 0 : 1;
    box.has_biases = values.biases.empty() ? 0 : 1;
    box.dst_reciprocal = call.dst_reciprocal;
    box.dst_zero_point = in_both_words(values.dst.zero_point);
    code_->call(Spec::normalize, box);
  }

  NormalizationProblem problem_;
  Index box_rows_;
  isa::SharedCode code_;
};

}  // namespace

std::unique_ptr<NormalizationKernel> make_kernel(const NormalizationProblem& problem, const isa::Target& target,
                                                 isa::SharedCode code) {
  return std::make_unique<Driver>(problem, target, std::move(code));
}

}  // namespace qkiln::kernels::normalization
