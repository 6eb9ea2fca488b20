#pragma once

#include <memory>

#include "problems/job.h"
#include "qkiln/engine.h"

namespace qkiln::bench {

/// A workload that a peer has packed and prepared, in the form that is fastest for it.
class PeerJob {
 public:
  PeerJob() = default;
  PeerJob(const PeerJob&) = delete;
  PeerJob& operator=(const PeerJob&) = delete;
  virtual ~PeerJob() = default;

  virtual void run() = 0;
  /// What the last run wrote, as qkiln would store it.
  [[nodiscard]] virtual tools::Tensor output() const = 0;
};

class OneDnnJob : public PeerJob {
 public:
  /// Creates the primitive and its descriptor once more, with oneDNN's cache off.
  [[nodiscard]] virtual tools::Microseconds time_planning() const = 0;
};

// Each of these gives null, or throws, where the peer cannot do the work. The workload must outlive the job.
std::unique_ptr<OneDnnJob> prepare_onednn(const tools::Problem& workload, const Dims& output_shape, int threads);
std::unique_ptr<PeerJob> prepare_fbgemm(const tools::ConvolutionProblem& layer, const Dims& output_shape);
std::unique_ptr<PeerJob> prepare_fbgemm(const tools::MatMulProblem& product, const Dims& output_shape);
std::unique_ptr<PeerJob> prepare_xnnpack(const tools::ConvolutionProblem& layer, const Dims& output_shape);

// Each of these must come before the first use of the peers that it limits.
void limit_onednn(Isa isa);
/// Hides features from the cpuinfo library, by which FBGEMM and XNNPACK choose their kernels.
void limit_cpuinfo(Isa isa);

/// FBGEMM and XNNPACK may touch memory past a buffer's end.
inline tools::Bytes with_slack(tools::Bytes bytes) {
  bytes.resize(bytes.size() + 256);
  return bytes;
}

}  // namespace qkiln::bench
