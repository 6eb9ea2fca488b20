#pragma once

// What the families of convolution kernels have in common when they choose a format and pack weights in it.

#include <cmath>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/aligned.h"
#include "base/function_ref.h"
#include "base/pages.h"
#include "isa/target.h"
#include "kernels/weight_reader.h"

namespace qkiln::kernels {

/// A family's answer for some weights: its best format and what that costs, or why it cannot take them.
template <class Format>
struct Offer {
  /// Keeps the cheaper of this format and the one so far.
  void consider(const Format& other, const Work& work) {
    if (!format || work.cycles() < cycles) *this = {.format = other, .cycles = work.cycles()};
  }

  std::optional<Format> format{};
  double cycles = HUGE_VAL;
  std::string_view refusal{};
};

/// What a share pays for each of its pixels, however few of the channels it takes: fetching the source, and the line of
/// the destination that it has in common with the next share.
[[nodiscard]] inline double pixel_traffic(const Filter& filter, const isa::Target& target) {
  return real(filter.group_inputs + cache_line) * target.tuning.cycles.cold_byte;
}

/// What is fixed about an output channel's sum once its weights are packed, modulo 2^32.
///
/// Kernels read the source as unsigned, with padding at the zero point. The zero point's share of a sum is then the
/// same for every pixel, and folds into the bias: the field calls that compensation.
struct ChannelSum {
  std::uint32_t weights = 0;  ///< The sum of the weights, less their zero point.
  std::uint32_t missing = 0;  ///< What else the kernel's sum lacks.
};

/// Packed weights, as kernels read them.
struct PackedView {
  std::span<const ChannelSum> sums{};
  std::span<const std::byte> bytes{};
};

/// Weights in one format, as one block of memory that holds no pointer: the channels' sums, and then the family's own
/// bytes from a cache line. Only the sums start as zeros.
class PackedBlock {
 public:
  PackedBlock(const WeightReader& weights, Index own_bytes);

  [[nodiscard]] std::size_t size_bytes() const { return memory_.bytes().size(); }
  [[nodiscard]] PackedView view() const { return {.sums = sums_, .bytes = bytes_}; }
  [[nodiscard]] std::span<ChannelSum> sums() { return sums_; }
  [[nodiscard]] std::span<std::byte> bytes() { return bytes_; }

 private:
  BulkMemory memory_;
  std::span<ChannelSum> sums_;
  std::span<std::byte> bytes_;
};

/// Calls `body(range)` so that the calls cover [0, count) once, on the caller's threads if there are enough weights.
void pack_in_shares(const WeightReader& weights, Index count, FunctionRef<void(Range)> body);

/// The bytes that each of those calls may copy at once, so that together they add under a tenth to the peak of memory.
/// It is at least a page.
[[nodiscard]] Index copy_budget(const WeightReader& weights);

}  // namespace qkiln::kernels
