#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/depthwise/layout.h"

namespace qkiln::kernels::depthwise {

struct StagingSpec {
  Layout layout{};
  int channels = 0;        ///< Output channels in the block. With 0, the function is empty.
  int window_bytes = 0;    ///< For a shuffled layout: 16, unless a pixel has fewer channels.
  bool is_signed = false;  ///< Signed bytes have 128 added.
};

/// Marks a row or a column that lies in the padding. Any sum of a row and a column with it is negative.
inline constexpr Index outside = -(Index{1} << 61);

/// A pixel's address is the sum of its row's, its column's offset and `first_channel`, so the function needs no
/// geometry.
struct StagingArguments {
  const Index* rows = nullptr;
  Index row_count = 0;
  const Index* columns = nullptr;  ///< For each pixel of each cell.
  Index cell_count = 0;
  const std::byte* padding = nullptr;
  std::byte* staged = nullptr;

  Index first_channel = 0;
  std::array<Index, 4> window_offsets{};  ///< From the first channel, for each vector of a shuffled layout.
  const std::byte* patterns = nullptr;
};

/// Emits a function that stages rows of cells for one block of channels.
void emit_staging(isa::Emitter& emit, const StagingSpec& spec);

}  // namespace qkiln::kernels::depthwise
