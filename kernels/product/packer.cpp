#include "kernels/product/packer.h"

#include <algorithm>
#include <cstring>

#include "kernels/product/regular_steps.h"

namespace qkiln::kernels::product {

void PanelPacker::select(Range outputs) {
  outputs_ = outputs;
  matrix_.reset();
}

WeightMatrix PanelPacker::from_strip(WeightMatrix matrix) {
  const Filter& filter = weights_.filter();
  if (filter.groups > 1 || matrix.output_pitch != 1 || matrix.depth_pitch <= cache_line ||
      2 * matrix.outputs > cache_line)
    return matrix;
  if (outputs_.begin < strip_outputs_.begin || outputs_.end > strip_outputs_.end) {
    strip_outputs_ = {outputs_.begin, std::min(outputs_.begin + cache_line, filter.outputs())};
    strip_.resize(matrix.depth * cache_line);
    // Each row lies in another page, where no prefetcher follows.
    constexpr Index rows_ahead = 12;
    for (Index k = 0; k < matrix.depth; ++k) {
      __builtin_prefetch(matrix.at(strip_outputs_.size() - 1, std::min(k + rows_ahead, matrix.depth - 1)));
      std::memcpy(&strip_[k * cache_line], matrix.at(0, k), strip_outputs_.size());
    }
  }
  matrix.data = &strip_[outputs_.begin - strip_outputs_.begin];
  matrix.depth_pitch = cache_line;
  return matrix;
}

WeightMatrix PanelPacker::block(Index first) {
  if (!matrix_) matrix_ = from_strip(weights_.matrix(outputs_, gathered_));
  const Index depth = format_.runs * format_.run_bytes / element_bytes(format_.operands());
  return matrix_->block({0, outputs_.size()}, {first, first + depth});
}

Index PanelPacker::list_bytes(Index steps) const {
  return round_up((steps + 2) * Index{sizeof(std::int32_t)}, target_.vector_bytes);
}

Index PanelPacker::listed_bytes(Index steps) const {
  return list_bytes(steps) + steps * round_up(outputs_.size(), target_.lanes()) * step_bytes;
}

SafeSteps PanelPacker::search(Index first) {
  const auto lanes = static_cast<int>(round_up(outputs_.size(), target_.lanes()));
  return finder_.find(block(first), lanes, format_.mirror_offset(target_));
}

Index PanelPacker::panel_bytes(Index first) {
  return format_.is_listed() ? listed_bytes(std::ssize(search(first).offsets))
                             : regular_panel_bytes(format_, target_, outputs_.size());
}

Index PanelPacker::pack(std::span<std::byte> room, std::span<ChannelSum> sums, Index first) {
  if (!format_.is_listed()) {
    pack_regular_panel(format_, target_, block(first), room.data(), sums);
    return panel_bytes();
  }
  const SafeSteps steps = search(first);
  const Index bytes = listed_bytes(std::ssize(steps.offsets));
  if (bytes > std::ssize(room)) return bytes;
  auto* const list = array_at<std::int32_t>(room.data());
  list[0] = static_cast<std::int32_t>(list_bytes(std::ssize(steps.offsets)));
  std::fill(std::ranges::copy(steps.offsets, list + 1).out, array_at<std::int32_t>(room.data(), list[0]), -1);
  std::memcpy(room.data() + list[0], steps.weights.data(), steps.weights.size());
  std::copy_n(steps.sums.begin(), outputs_.size(), sums.begin());
  return bytes;
}

}  // namespace qkiln::kernels::product
