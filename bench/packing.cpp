#include "packing.h"

#include <malloc.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <string>
#include <variant>
#include <vector>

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

const tools::Bytes& weights_of(const tools::Problem& problem) {
  const auto* product = std::get_if<tools::MatMulProblem>(&problem);
  return (product ? product->weights : std::get<tools::ConvolutionProblem>(problem).weights).bytes;
}

/// Some problems, taken so many times over that nearly all the memory for their weights is fresh.
class Batch {
 public:
  explicit Batch(std::span<const tools::ListRow> rows) {
    constexpr double least_bytes = 1 << 19;
    for (const tools::ListRow& row : rows) {
      bytes_ += static_cast<double>(weights_of(problems_.emplace_back(tools::make_workload(row))).size());
    }
    rounds_ = static_cast<int>(std::ceil(least_bytes / bytes_));
  }

  [[nodiscard]] int rounds() const { return rounds_; }
  [[nodiscard]] double bytes() const { return bytes_ * rounds_; }

  template <class Make>
  [[nodiscard]] auto make_all(const Make& make) const {
    std::vector<std::invoke_result_t<Make, const tools::Problem&>> made;
    made.reserve(rounds_ * problems_.size());
    for (int round = 0; round < rounds_; ++round) std::ranges::transform(problems_, std::back_inserter(made), make);
    return made;
  }

  /// Freed memory goes back to the system first, so that `make` pays for each page that it touches.
  template <class Make>
  [[nodiscard]] Seconds time(const Make& make) const {
    malloc_trim(0);
    const auto start = std::chrono::steady_clock::now();
    auto made = make_all(make);
    benchmark::DoNotOptimize(made);
    return std::chrono::steady_clock::now() - start;
  }

 private:
  std::vector<tools::Problem> problems_;
  double bytes_ = 0;
  int rounds_ = 1;
};

double status_bytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != key) continue;
  double kibibytes = 0;
  status >> kibibytes;
  return 1024 * kibibytes;
}

}  // namespace

void measure_packing(benchmark::State& state, std::span<const tools::ListRow> rows, const Engine& engine) {
  const Batch batch(rows);
  const auto pack_one = [&](const tools::Problem& problem) { return pack(problem, engine); };
  const auto copy_one = [](const tools::Problem& problem) {
    return std::vector<std::uint8_t>(weights_of(problem).begin(), weights_of(problem).end());
  };
  Seconds packing = Seconds::max();
  Seconds copying = Seconds::max();
  for ([[maybe_unused]] const auto iteration : state) {
    const Seconds time = batch.time(pack_one);
    state.SetIterationTime(time.count() / batch.rounds());
    packing = std::min(packing, time);
    copying = std::min(copying, batch.time(copy_one));
  }

  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // Resets the peak.
  const double before = status_bytes("VmRSS:");
  double size = 0;
  for (const Packed& packed : batch.make_all(pack_one)) {
    size += static_cast<double>(std::visit([](const auto& each) { return each.size_bytes(); }, packed));
  }
  state.counters["peak_over_packed"] = (status_bytes("VmHWM:") - before) / size;
  state.counters["packed_over_weights"] = size / batch.bytes();
  state.counters["times_copy"] = packing / copying;
}

}  // namespace qkiln::bench
