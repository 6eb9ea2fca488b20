#include "packing.h"

#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <memory>
#include <string>
#include <variant>

#include "problems/workload.h"

namespace qkiln::bench {
namespace {

using Seconds = std::chrono::duration<double>;
using Packed = std::variant<PackedWeights, PackedMatrix>;

Packed pack(const tools::Problem& problem, const Engine& engine) {
  if (const auto* product = std::get_if<tools::MatMulProblem>(&problem)) {
    return PackedMatrix(product->weights_desc, product->weights.bytes, engine);
  }
  const auto& layer = std::get<tools::ConvolutionProblem>(problem);
  return layer.output_padding ? PackedWeights::transposed(layer.weights_desc, layer.weights.bytes, layer.hint(), engine)
                              : PackedWeights(layer.weights_desc, layer.weights.bytes, layer.hint(), engine);
}

/// Freed memory goes back to the system first, so that `make` pays for each page that it touches.
template <class Make>
Seconds time_in_fresh_memory(const Make& make) {
  malloc_trim(0);
  const auto start = std::chrono::steady_clock::now();
  auto made = make();
  benchmark::DoNotOptimize(made);
  return std::chrono::steady_clock::now() - start;
}

double status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != key) continue;
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

}  // namespace

void measure_packing(benchmark::State& state, const tools::ListRow& row, const Engine& engine) {
  const tools::Problem problem = tools::make_workload(row);
  const auto* product = std::get_if<tools::MatMulProblem>(&problem);
  const tools::Bytes& weights =
      (product ? product->weights : std::get<tools::ConvolutionProblem>(problem).weights).bytes;
  Seconds packing = Seconds::max();
  Seconds copying = Seconds::max();
  for ([[maybe_unused]] const auto iteration : state) {
    const Seconds time = time_in_fresh_memory([&] { return pack(problem, engine); });
    state.SetIterationTime(time.count());
    packing = std::min(packing, time);
    copying = std::min(copying, time_in_fresh_memory([&] {
                         return std::vector<std::uint8_t>(weights.data(), weights.data() + weights.size());
                       }));
  }

  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak.
  const double before = status_bytes("VmRSS:");
  const Packed packed = pack(problem, engine);
  const auto size = static_cast<double>(std::visit([](const auto& each) { return each.size_bytes(); }, packed));
  state.counters["peak_over_packed"] = (status_bytes("VmHWM:") - before) / size;
  state.counters["packed_over_weights"] = size / static_cast<double>(weights.size());
  state.counters["times_copy"] = packing / copying;
}

}  // namespace qkiln::bench
