#include "kernels/product/packer.h"

#include <algorithm>
#include <cstring>

namespace qkiln::kernels::product {

Index PanelPacker::regular_bytes(Index channels) const {
  const Index shifts = format_.arithmetic == Arithmetic::shifted ? 1 : 0;
  return (shifts + format_.runs * format_.steps_per_run()) * step_pitch(channels);
}

Index PanelPacker::list_bytes(const SafeSteps& steps) const {
  return round_up((std::ssize(steps.offsets) + 2) * Index{sizeof(std::int32_t)}, target_.vector_bytes);
}

Index PanelPacker::listed_bytes(const WeightRows& rows) {
  const SafeSteps& steps = search(rows);
  return list_bytes(steps) + std::ssize(steps.weights);
}

const SafeSteps& PanelPacker::search(const WeightRows& rows) {
  return finder_.find(rows, static_cast<int>(round_up(rows.count(), target_.lanes())), format_.mirror_offset(target_));
}

Index PanelPacker::pack(const WeightRows& rows, std::byte* panel, std::span<ChannelSum> sums) {
  if (!format_.is_listed()) {
    for (Index row = 0; row < rows.count(); ++row) {
      pack_regular(rows[row], panel + row * step_bytes, step_pitch(rows.count()));
    }
    return regular_bytes(rows.count());
  }
  const SafeSteps& steps = search(rows);
  auto* const list = array_at<std::int32_t>(panel);
  list[0] = static_cast<std::int32_t>(list_bytes(steps));
  *std::ranges::copy(steps.offsets, list + 1).out = -1;
  std::memcpy(panel + list[0], steps.weights.data(), steps.weights.size());
  for (Index row = 0; row < rows.count(); ++row) sums[row].missing = steps.missing[row];
  return list[0] + std::ssize(steps.weights);
}

void PanelPacker::pack_regular(std::span<const std::int16_t> row, std::byte* lane, Index pitch) {
  std::int32_t shift = 0;
  if (format_.arithmetic == Arithmetic::shifted) {
    shift = excess_of(row);
    std::memcpy(lane, &shift, sizeof shift);
    lane += pitch;
  }
  const std::byte* run = std::as_bytes(row).data();
  if (format_.operands() == isa::Operands::bytes) {
    elements_.resize(row.size());
    std::ranges::transform(row, elements_.begin(), [=](int weight) { return static_cast<std::byte>(weight - shift); });
    run = elements_.data();
  }

  // The last step is moved back, and the weights in it forward.
  const Index last = format_.steps_per_run() - 1;
  const Index overlap = last * step_bytes - format_.step_offset(last);
  for (Index number = 0; number < format_.runs; ++number, run += format_.run_bytes, lane += pitch) {
    for (Index step = 0; step < last; ++step, lane += pitch) std::memcpy(lane, run + step * step_bytes, step_bytes);
    std::memcpy(lane + overlap, run + last * step_bytes, format_.run_bytes - last * step_bytes);
  }
}

}  // namespace qkiln::kernels::product
