#include "kernels/product/packer.h"

#include <algorithm>
#include <cstring>

#include "kernels/product/regular_steps.h"

namespace qkiln::kernels::product {

void PanelPacker::select(Range outputs) {
  outputs_ = outputs;
  slice_ = {};
  next_slice();
}

bool PanelPacker::next_slice() {
  // Weights that need a copy are taken a few channels at a time, to keep it small.
  const Index most = weights_.forms_matrix(outputs_) ? most_panel_channels : SafeStepFinder::most_lanes;
  slice_ = {slice_.end, std::min(slice_.end + most, outputs_.size())};
  matrix_.reset();
  return slice_.size() > 0;
}

WeightMatrix PanelPacker::from_strip(WeightMatrix matrix) {
  // A strip adds to the peak of memory, so it holds this fraction of the weights at most.
  constexpr Index least_strips = 12;
  const Filter& filter = weights_.filter();
  const Index width = std::min<Index>(filter.outputs() / least_strips, cache_line);
  if (filter.groups > 1 || matrix.output_pitch != 1 || matrix.depth_pitch <= cache_line ||
      2 * format_.panel_channels(target_) > width)
    return matrix;
  if (outputs_.begin < strip_outputs_.begin || outputs_.end > strip_outputs_.end) {
    strip_outputs_ = {outputs_.begin, std::min(outputs_.begin + width, filter.outputs())};
    strip_.resize(matrix.depth * width);
    // Each row lies in another page, where no prefetcher follows.
    constexpr Index rows_ahead = 12;
    for (Index k = 0; k < matrix.depth; ++k) {
      __builtin_prefetch(matrix.at(strip_outputs_.size() - 1, std::min(k + rows_ahead, matrix.depth - 1)));
      std::memcpy(&strip_[k * width], matrix.at(0, k), strip_outputs_.size());
    }
  }
  matrix.data = &strip_[outputs_.begin - strip_outputs_.begin];
  matrix.depth_pitch = width;
  return matrix;
}

WeightMatrix PanelPacker::block(Index first) {
  const Range channels{outputs_.begin + slice_.begin, outputs_.begin + slice_.end};
  if (!matrix_) matrix_ = from_strip(weights_.matrix(channels, gathered_));
  const Index depth = format_.runs * format_.run_bytes / element_bytes(format_.operands());
  return matrix_->block({0, channels.size()}, {first, first + depth});
}

Index PanelPacker::list_bytes(Index steps) const {
  return round_up((steps + 2) * Index{sizeof(std::int32_t)}, target_.vector_bytes);
}

Index PanelPacker::listed_bytes(Index steps) const {
  return list_bytes(steps) + steps * round_up(outputs_.size(), target_.lanes()) * step_bytes;
}

SafeSteps PanelPacker::search(Index first, std::span<std::byte> room) {
  const auto lanes = static_cast<int>(round_up(outputs_.size(), target_.lanes()));
  return finder_.find(block(first), lanes, format_.mirror_offset(target_), room);
}

Index PanelPacker::panel_bytes(Index first) {
  return format_.is_listed() ? listed_bytes(std::ssize(search(first).offsets))
                             : regular_panel_bytes(format_, target_, outputs_.size());
}

Index PanelPacker::pack(std::span<std::byte> room, std::span<ChannelSum> sums, Index first) {
  if (!format_.is_listed()) {
    pack_regular_slice(format_, target_, block(first),
                       {.panel = room.data(), .panel_channels = outputs_.size(), .first_channel = slice_.begin},
                       sums.subspan(slice_.begin));
    return panel_bytes();
  }
  const SafeSteps steps = search(first, room);
  const Index bytes = listed_bytes(std::ssize(steps.offsets));
  if (bytes > std::ssize(room)) return bytes;
  // The list comes first, but only now is its size known.
  const Index header = list_bytes(std::ssize(steps.offsets));
  std::memmove(&room[header], room.data(), bytes - header);
  auto* const list = array_at<std::int32_t>(room.data());
  list[0] = static_cast<std::int32_t>(header);
  std::fill(std::ranges::copy(steps.offsets, list + 1).out, array_at<std::int32_t>(room.data(), header), -1);
  std::copy_n(steps.sums.begin(), outputs_.size(), sums.begin());
  return bytes;
}

}  // namespace qkiln::kernels::product
