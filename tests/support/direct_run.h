#pragma once

// Running the operations that take their values with each call.

#include <algorithm>

#include "qkiln/pooling.h"
#include "support/backends.h"
#include "support/checks.h"
#include "support/executors.h"
#include "support/random.h"

namespace qkiln::testing {

/// Runs whole with the buffers at the end of a page, in parts at the start, and on an executor when misaligned.
template <class Plan, class Buffers, class Values>
void run_as_placed(const Plan& plan, const Buffers& buffers, const Values& values, Placement placement) {
  BackwardExecutor executor(5);
  if (placement == Placement::at_start) {
    for (const int index : {2, 0, 1}) plan.run_part(buffers, values, {index, 3});
  } else {
    plan.run(buffers, values, placement == Placement::misaligned ? &executor : nullptr);
  }
}

/// Whether every backend, `portable` included, turns `source` into `wanted`, whose gaps hold junk.
template <class Plan, class Desc, class Values>
::testing::AssertionResult always_writes(const std::string& problem, const Desc& desc, const Values& values,
                                         const Bytes& source, const Bytes& wanted, DataType type) {
  return check_each_isa(portable_and_tested_isas(), problem, [&](const Engine& engine) {
    const Plan plan(desc, engine);
    return check_kernel(engine, plan.kernel_name(), all_placements, [&](Placement placement) {
      const GuardedBuffer src(source, placement);
      const GuardedBuffer dst(wanted.size(), placement);
      run_as_placed(plan, PoolingBuffers{src, dst}, values, placement);
      return same_elements(dst.contents(), wanted, type);
    });
  });
}

/// The elements that pixels span, without a gap after the last. A stride of 0 means the channel count.
inline std::size_t span_of(std::int64_t pixels, std::int64_t channels, std::int64_t stride) {
  return ((pixels - 1) * std::max(stride, channels)) + channels;
}

inline Bytes random_bytes(std::size_t count, std::uint64_t seed) {
  Bytes bytes(count);
  Random(seed).fill(bytes);
  return bytes;
}

/// Mostly 0, for no gap.
inline std::int64_t choose_stride(Chooser& choose, std::int64_t channels) {
  return choose.one_in(3) ? channels + choose.between(0, 40) : 0;
}

}  // namespace qkiln::testing
