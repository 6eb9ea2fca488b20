#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/depthwise/format.h"

namespace qkiln::kernels::depthwise {

struct StagingSpec {
  Format format{};
  int channels = 0;              ///< Output channels in the band.
  int source_bytes = 0;          ///< What a shuffle picks from: 16, unless a pixel has fewer channels.
  DataType type = DataType::u8;  ///< s8 has 128 added.
};

/// Marks a row or a column that lies in the padding. Any sum of a row and a column with it is negative.
inline constexpr Index outside = -(Index{1} << 61);

/// A pixel's address is the sum of its row's and its column's offset, so the function needs no geometry.
struct StagingArguments {
  const Index* rows = nullptr;
  Index row_count = 0;
  const Index* columns = nullptr;  ///< For each pixel of each cell.
  Index cell_count = 0;
  const std::byte* padding = nullptr;
  std::byte* staged = nullptr;

  Index first_channel = 0;  ///< Of the band, unless it is shuffled.
  /// The band's entries in the packed weights, if it is.
  const std::byte* sources = nullptr;
  const std::byte* patterns = nullptr;
};

/// Emits a function that stages rows of cells for one band of channels.
void emit_staging(isa::Emitter& emit, isa::Entry<StagingArguments> entry, const StagingSpec& spec);

}  // namespace qkiln::kernels::depthwise
