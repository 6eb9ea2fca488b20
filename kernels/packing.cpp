#include "kernels/packing.h"

#include <algorithm>
#include <exception>
#include <numeric>
#include <vector>

namespace qkiln::kernels {

PackedBlock::PackedBlock(const WeightReader& weights, Index own_bytes)
    : size_(round_up(weights.filter().outputs() * Index{sizeof(ChannelSum)}, cache_line) + own_bytes),
      memory_(LineAllocator<std::byte>().allocate(size_)),
      sums_(array_at<ChannelSum>(memory_.get()), weights.filter().outputs()),
      bytes_(memory_.get() + (size_ - own_bytes), own_bytes) {
  std::ranges::fill(sums_, ChannelSum{});
}

void PackedBlock::read(const WeightReader& reader, Range outputs, WeightRows& rows) {
  reader.read(outputs, rows);
  for (Index row = 0; row < rows.count(); ++row) {
    sums_[outputs.begin + row].weights = std::accumulate(rows[row].begin(), rows[row].end(), std::uint32_t{0});
  }
}

void pack_in_shares(const WeightReader& weights, Index count, const std::function<void(Range)>& body) {
  // Fewer are packed sooner than a thread wakes.
  constexpr Index least_weights = Index{1} << 16;
  Executor* const executor = weights.view().executor;
  const Index worth = std::min(count, weights.filter().outputs() * weights.filter().depth() / least_weights);
  const auto tasks = static_cast<int>(std::min<Index>(executor != nullptr ? executor->concurrency() : 1, worth));
  if (executor == nullptr || tasks <= 1) {
    body({0, count});
    return;
  }
  std::vector<std::exception_ptr> failures(tasks);
  executor->parallel_for(tasks, [&](int task) {
    try {
      body(share_of(count, {.index = task, .count = tasks}));
    } catch (...) {
      failures[task] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace qkiln::kernels
