#pragma once

// Kernels take [batch, pixels, channels]. Most tensors can be seen so where they lie, whatever their axes mean in the
// model. The pixels are the axes that a reduction removes, or along which an operand repeats:
//
//     ONNX's order     N, 2, C, H, W    times    N, 2, C, 1, 1
//     in memory        N, H, W, 2, C
//     groups           N | H, W | 2, C

#include <cstdint>
#include <optional>
#include <vector>

#include "plan/view.h"

namespace qkiln::ort {

/// Divides a tensor's axes into the batch, the pixels and the channels.
class AxisGroups {
 public:
  /// The pixels are the axes whose size differs in `one_pixel`, and the batch is those before the first in memory.
  AxisGroups(const View& view, const Dims& one_pixel);

  /// Makes channels of the batch, but for the tensor's first axis.
  void shrink_batch();

  /// The axes, outermost first.
  [[nodiscard]] Dims order() const;
  /// The batch, the pixels and the channels of a tensor with these axes.
  [[nodiscard]] Dims sizes(const Dims& dims) const;
  /// A view of those sizes that has `pixels(Layout::row_major)`, or nothing if the elements would have to move.
  [[nodiscard]] std::optional<View> merged(const View& view) const;

 private:
  enum Group : std::uint8_t { batch, pixels, channels };

  Dims memory_order_;
  std::vector<Group> groups_;  ///< Of each axis.
};

}  // namespace qkiln::ort
