#include "kernels/product/packer.h"

#include <algorithm>
#include <cstring>

#include "kernels/product/regular_steps.h"

namespace qkiln::kernels::product {

void PanelPacker::select(Range outputs) {
  outputs_ = outputs;
  matrix_.reset();
}

WeightMatrix PanelPacker::block(Index first) {
  if (!matrix_) matrix_ = weights_.matrix(outputs_, gathered_);
  const Index depth = format_.runs * format_.run_bytes / element_bytes(format_.operands());
  return matrix_->block({0, outputs_.size()}, {first, first + depth});
}

Index PanelPacker::list_bytes(const SafeSteps& steps) const {
  return round_up((std::ssize(steps.offsets) + 2) * Index{sizeof(std::int32_t)}, target_.vector_bytes);
}

const SafeSteps& PanelPacker::search(Index first) {
  const auto lanes = static_cast<int>(round_up(outputs_.size(), target_.lanes()));
  return finder_.find(block(first), lanes, format_.mirror_offset(target_));
}

Index PanelPacker::panel_bytes(Index first) {
  if (!format_.is_listed()) return regular_panel_bytes(format_, target_, outputs_.size());
  const SafeSteps& steps = search(first);
  return list_bytes(steps) + std::ssize(steps.weights);
}

Index PanelPacker::pack(std::byte* panel, std::span<ChannelSum> sums, Index first) {
  if (!format_.is_listed()) {
    pack_regular_panel(format_, target_, block(first), panel, sums);
    return panel_bytes();
  }
  const SafeSteps& steps = search(first);
  auto* const list = array_at<std::int32_t>(panel);
  list[0] = static_cast<std::int32_t>(list_bytes(steps));
  *std::ranges::copy(steps.offsets, list + 1).out = -1;
  std::memcpy(panel + list[0], steps.weights.data(), steps.weights.size());
  std::copy_n(steps.sums.begin(), outputs_.size(), sums.begin());
  return list[0] + std::ssize(steps.weights);
}

}  // namespace qkiln::kernels::product
