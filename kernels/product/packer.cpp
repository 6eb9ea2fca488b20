#include "kernels/product/packer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/product/doubled_steps.h"
#include "kernels/product/regular_steps.h"

namespace qkiln::kernels::product {

void PanelPacker::select(Range outputs) {
  outputs_ = outputs;
  slice_ = {};
  next_slice();
}

bool PanelPacker::next_slice() {
  // Few channels are copied more cheaply than parts of many, but a listed panel needs all its own at once.
  Index most = most_panel_channels;
  if (!format_.is_listed() && !weights_.forms_matrix(outputs_)) {
    const Index quads = copy_budget_ / weights_.filter().depth() / quad_channels;
    most = std::clamp<Index>(quads * quad_channels, quad_channels, segment_size);
  }
  slice_ = {slice_.end, std::min(slice_.end + most, outputs_.size())};
  held_ = {};
  return slice_.size() > 0;
}

WeightMatrix PanelPacker::from_strip(WeightMatrix matrix) {
  const Filter& filter = weights_.filter();
  const Index width = std::min<Index>(copy_budget_ / filter.depth(), cache_line);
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

WeightMatrix PanelPacker::stretch(Range weights) {
  if (weights.begin < held_.begin || weights.end > held_.end) {
    const Range channels{outputs_.begin + slice_.begin, outputs_.begin + slice_.end};
    const Index depth = weights_.filter().depth();
    const Index most = std::max(copy_budget_ / channels.size(), WeightStream::longest_stretch);
    held_ = most >= depth || weights_.forms_matrix(channels)
                ? Range{0, depth}
                : Range{weights.begin, std::min(weights.begin + most, depth)};
    matrix_ = from_strip(weights_.matrix(channels, held_, gathered_));
  }
  return matrix_.block({0, slice_.size()}, {weights.begin - held_.begin, weights.end - held_.begin});
}

WeightStream PanelPacker::stream(Index first) {
  return {.outputs = slice_.size(),
          .depth = format_.runs * format_.run_bytes / element_bytes(format_.operands()),
          .stretch = [this, first](Range some) { return stretch({first + some.begin, first + some.end}); }};
}

Index PanelPacker::list_bytes(Index steps) const {
  return round_up((steps + 3) * Index{sizeof(std::int32_t)}, target_.vector_bytes);
}

Index PanelPacker::listed_bytes(Index steps) const {
  return list_bytes(steps) + steps * round_up(outputs_.size(), target_.lanes()) * step_bytes;
}

StepRules PanelPacker::rules() const {
  return {.lanes = static_cast<int>(round_up(outputs_.size(), target_.lanes())),
          .mirror_offset = format_.mirror_offset(target_),
          .runs = format_.runs,
          .layout = format_.layout};
}

StepCount PanelPacker::count_steps() {
  std::array<std::byte, 4096> room;  // NOLINT(*-member-init): written first.
  SafeSteps steps = finder_.find(stream(0), rules(), room);
  const double all = real(std::ssize(steps.offsets));
  steps.offsets = steps.offsets.first(std::min(steps.offsets.size(), room.size() / rules().lanes / step_bytes));
  return {.all = all, .doubled = all * real(double_steps(steps, room, rules())) / real(std::ssize(steps.offsets))};
}

Index PanelPacker::panel_bytes(Index first) {
  return format_.is_listed() ? listed_bytes(std::ssize(finder_.find(stream(first), rules(), {}).offsets))
                             : regular_panel_bytes(format_, target_, outputs_.size());
}

Index PanelPacker::pack(std::span<std::byte> room, std::span<ChannelSum> sums, Index first) {
  if (!format_.is_listed()) {
    pack_regular_slice(format_, target_, stream(first),
                       {.panel = room.data(), .panel_channels = outputs_.size(), .first_channel = slice_.begin},
                       sums.subspan(slice_.begin));
    return panel_bytes();
  }
  const SafeSteps steps = finder_.find(stream(first), rules(), room);
  const Index bytes = listed_bytes(std::ssize(steps.offsets));
  if (bytes > std::ssize(room)) return bytes;
  const Index doubled = double_steps(steps, room, rules());
  // The list comes first, but only now is its size known.
  const Index header = list_bytes(std::ssize(steps.offsets));
  std::memmove(&room[header], room.data(), bytes - header);
  auto* const list = array_at<std::int32_t>(room.data());
  list[0] = static_cast<std::int32_t>(header);
  std::fill(list + 1, array_at<std::int32_t>(room.data(), header), -1);
  std::ranges::copy(steps.offsets.first(doubled), list + 1);
  std::ranges::copy(steps.offsets.subspan(doubled), list + 1 + doubled + 1);
  std::copy_n(steps.sums.begin(), outputs_.size(), sums.begin());
  return bytes;
}

}  // namespace qkiln::kernels::product
