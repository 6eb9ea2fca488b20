#pragma once

#include <memory>

#include "kernels/normalization/generator.h"

namespace qkiln::kernels::normalization {

[[nodiscard]] inline Spec spec_for(const NormalizationProblem& problem, const isa::Target& target) {
  return {.kind = problem.kind,
          .src_type = problem.src_type,
          .dst_type = problem.dst_type,
          .tail = static_cast<int>(problem.channels % target.vector_bytes),
          .is_short = problem.channels < target.vector_bytes,
          .keeps_powers = problem.kind == NormalizationKind::softmax && problem.channels <= most_powers};
}

/// `code` is that of the problem's spec.
[[nodiscard, gnu::cold]] std::unique_ptr<NormalizationKernel> make_kernel(const NormalizationProblem& problem,
                                                                          const isa::Target& target,
                                                                          isa::SharedCode code);

}  // namespace qkiln::kernels::normalization
