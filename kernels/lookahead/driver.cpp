#include "kernels/lookahead/driver.h"

#include <algorithm>
#include <cmath>

#include "kernels/lookahead/streams.h"
#include "kernels/wrapper.h"

namespace qkiln::kernels {
namespace {

/// How a kernel passes through a tensor.
struct Passage {
  double bytes = 0;  ///< With the gaps between its pixels.
  double used_bytes = 0;
  double reach = 0;  ///< Bytes by which the last tap of a window lies ahead of its output's place.
};
/// In the order of the streams.
using Passages = std::array<Passage, 3>;

double output_elements(const ConvolutionProblem& problem) {
  return real(problem.output_pixels()) * real(problem.filter.outputs());
}

Passage through_source(const ConvolutionProblem& problem) {
  const double images = real(problem.batch);
  Passage passage{.bytes = images * real(problem.src_pitch), .used_bytes = images * real(problem.filter.inputs())};
  for (const WindowAxis& axis : problem.filter.window) {
    const Index last_tap = std::clamp<Index>(axis.position(0, axis.kernel - 1), 0, axis.input - 1);
    passage.bytes *= real(axis.input);
    passage.used_bytes *= std::min(real(axis.input), real(axis.output) * real(axis.kernel));
    passage.reach = passage.reach * real(axis.input) + real(last_tap * problem.src_pitch);
  }
  return passage;
}

/// That of a tensor which is not worth fetching is empty.
Passages passages_of(const ConvolutionProblem& problem, const isa::LookaheadTuning& tuning) {
  const double outputs = output_elements(problem);
  const double pixels = real(problem.batch) * real(problem.dst_spacing[0]);
  Passages passages{through_source(problem),
                    Passage{pixels * real(problem.dst_pitch), outputs * size_of(problem.output.type)}};
  if (problem.output.has_residual()) passages[2] = {pixels * real(problem.residual_pitch), outputs};
  for (Passage& passage : passages) {
    if (passage.used_bytes < tuning.least_used_share * passage.bytes) passage = {};
  }
  return passages;
}

class LookaheadDriver final : public KernelWrapper {
 public:
  LookaheadDriver(std::unique_ptr<ConvolutionKernel> kernel, const Passages& passages, double outputs, Index turn_rows,
                  const isa::Target& target)
      : KernelWrapper(target.name, std::move(kernel)), passages_(passages), outputs_(outputs), turn_rows_(turn_rows) {}

  void run(const ConvolutionCall& call, const Share& share) const override {
    // A share of the channels would fetch those of other threads, and the last rows have nothing ahead of them.
    const bool has_all_channels = share.panels.size() == work().panels;
    const Index end = has_all_channels ? std::min(share.rows.end, work().rows - inner().lead_rows()) : 0;
    Index row = share.rows.begin;
    // Outputs that are computed twice, or in vain, move the streams too far. So each turn aims them again.
    while (row < end) {
      const Range rows{row, std::min(row + turn_rows_, end)};
      Lookahead lookahead = aimed_at(row + inner().lead_rows(), call);
      ConvolutionCall turn = call;
      turn.lookahead = &lookahead;
      inner().run(turn, {.rows = rows, .panels = share.panels});
      row = rows.end;
    }
    if (row < share.rows.end) inner().run(call, {.rows = {row, share.rows.end}, .panels = share.panels});
  }

 private:
  [[nodiscard]] Lookahead aimed_at(Index row, const ConvolutionCall& call) const {
    const std::array<const std::byte*, 3> tensors{call.src, call.dst, call.residual};
    Lookahead lookahead;
    for (std::size_t number = 0; number < tensors.size(); ++number) {
      const Passage& passage = passages_[number];
      const auto offset = static_cast<Index>(passage.bytes * real(row) / real(work().rows) + passage.reach);
      lookahead.streams[number] = {
          .next = reinterpret_cast<std::uintptr_t>(tensors[number]) + offset,
          .units_per_output = static_cast<Index>(std::ceil(passage.bytes * Lookahead::units_per_byte / outputs_))};
    }
    return lookahead;
  }

  Passages passages_;
  double outputs_;
  Index turn_rows_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> with_lookahead(std::unique_ptr<ConvolutionKernel> kernel,
                                                  const ConvolutionProblem& problem, const isa::Target& target) {
  const isa::LookaheadTuning& tuning = target.tuning.lookahead;
  const Passages passages = passages_of(problem, tuning);
  const double bytes = passages[0].bytes + passages[1].bytes + passages[2].bytes;
  const double row_bytes = bytes / real(kernel->work().rows);
  const double near_bytes = real(target.tuning.near_bytes);
  const Index lead = kernel->lead_rows();
  // What is fetched too far ahead leaves L3 before it is used.
  if (lead == 0 || bytes <= near_bytes || real(lead) * row_bytes > near_bytes) return kernel;
  const double weight_bytes = real(problem.filter.outputs()) * real(problem.filter.depth());
  const double turn_bytes = std::max(real(target.l2_bytes), tuning.turn_over_weights * weight_bytes);
  const Index turn_rows = round_up(static_cast<Index>(std::ceil(std::min(turn_bytes, bytes) / row_bytes)), lead);
  return std::make_unique<LookaheadDriver>(std::move(kernel), passages, output_elements(problem), turn_rows, target);
}

}  // namespace qkiln::kernels
