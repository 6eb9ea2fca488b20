#include "kernels/packing.h"

#include <algorithm>
#include <exception>
#include <vector>

namespace qkiln::kernels {
namespace {

Index count_weights(const WeightReader& weights) { return weights.filter().outputs() * weights.filter().depth(); }

Index most_tasks(const WeightReader& weights) {
  // Fewer are packed sooner than a thread wakes.
  constexpr Index least_weights = Index{1} << 16;
  const Executor* const executor = weights.view().executor;
  const Index threads = executor != nullptr ? executor->concurrency() : 1;
  return std::max<Index>(std::min(count_weights(weights) / least_weights, threads), 1);
}

}  // namespace

PackedBlock::PackedBlock(const WeightReader& weights, Index own_bytes)
    : memory_(round_up(weights.filter().outputs() * Index{sizeof(ChannelSum)}, cache_line) + own_bytes),
      sums_(array_at<ChannelSum>(memory_.bytes().data()), weights.filter().outputs()),
      bytes_(memory_.bytes().last(own_bytes)) {
  // The end may be spare room, which should stay untouched.
  pack_in_shares(weights, own_bytes - own_bytes / 16,
                 [&](Range share) { populate(bytes_.subspan(share.begin, share.size())); });
  std::ranges::fill(sums_, ChannelSum{});
}

Index copy_budget(const WeightReader& weights) {
  return std::max<Index>(count_weights(weights) / 12 / most_tasks(weights), page_bytes);
}

void pack_in_shares(const WeightReader& weights, Index count, FunctionRef<void(Range)> body) {
  Executor* const executor = weights.view().executor;
  const auto tasks = static_cast<int>(std::min(most_tasks(weights), count));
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
