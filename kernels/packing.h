#pragma once

// What the families of convolution kernels have in common when they choose a format and pack weights in it.

#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>

#include "base/aligned.h"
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
  double cycles = 0;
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

/// Where a family packs. Both start as zeros, and lie in one block of memory that holds no pointer.
struct PackingPlace {
  std::span<ChannelSum> sums;
  std::span<std::byte> bytes;  ///< As many as `packed_bytes` gave, from a cache line.

  /// Reads rows of weights, and notes their sums.
  void read(const WeightReader& reader, Range outputs, WeightRows& rows) const {
    reader.read(outputs, rows);
    for (Index row = 0; row < rows.count(); ++row) {
      sums[outputs.begin + row].weights = std::accumulate(rows[row].begin(), rows[row].end(), std::uint32_t{0});
    }
  }
};

/// The same, as kernels read it.
struct PackedView {
  std::span<const ChannelSum> sums{};
  std::span<const std::byte> bytes{};
};

}  // namespace qkiln::kernels
