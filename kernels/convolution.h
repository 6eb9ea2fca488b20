#pragma once

// What the engine and every backend agree on about a convolution. All of it has been validated.

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/kernel.h"
#include "base/lists.h"
#include "kernels/combination.h"
#include "kernels/window.h"
#include "qkiln/output_stage.h"

namespace qkiln::kernels {

enum class Direction {
  forward,
  /// Input `i` and tap `k` meet at output `i * stride + k * dilation - pad`, on each axis of the window.
  transposed,
};

struct Filter {
  Index groups = 1;
  Index group_inputs = 1;   ///< Input channels in a group.
  Index group_outputs = 1;  ///< Output channels in a group.
  Window window{};
  Direction direction = Direction::forward;

  [[nodiscard]] Index inputs() const { return groups * group_inputs; }
  [[nodiscard]] Index outputs() const { return groups * group_outputs; }
  /// Products per output.
  [[nodiscard]] Index depth() const { return window.taps() * group_inputs; }
};

/// The caller's weights. The batch and the sizes of the images in the filter's window are only what is expected.
struct WeightsView {
  Filter filter{};
  Index batch = 1;
  bool is_hinted = false;  ///< If not, the size of the window's input is a guess.
  DataType type = DataType::s8;
  const std::uint8_t* data = nullptr;
  Index group_stride = 0;
  Index output_stride = 0;  ///< Within a group.
  Index input_stride = 0;
  std::array<Index, 3> tap_strides{};
  std::span<const std::int32_t> zero_points{};
  bool is_matrix = false;        ///< Whether they are for matrix products, whose rows may each have a scale.
  bool is_upright = false;       ///< Whether the depthwise family's lines must follow the height; see folding.h.
  Executor* executor = nullptr;  ///< Threads to pack on.

  [[nodiscard]] const std::uint8_t* first_of(Index output) const {
    return data + output / filter.group_outputs * group_stride + output % filter.group_outputs * output_stride;
  }
};

/// Whether a second tensor is added to the stored output, and as which operand of the sum.
enum class ResidualRole { none, a, b };

struct OutputSpec {
  DataType type = DataType::s32;
  Rescale rescale = Rescale::none;
  Activation activation = Activation::none;
  ResidualRole residual = ResidualRole::none;
  bool scales_rows = false;  ///< For `Rescale::dynamic`: whether each pixel has a scale and a zero point of its own.

  auto operator<=>(const OutputSpec&) const = default;

  [[nodiscard]] bool has_residual() const { return residual != ResidualRole::none; }
};

struct ConvolutionProblem {
  Filter filter{};
  Index batch = 1;
  DataType src_type = DataType::u8;
  OutputSpec output{};
  Index src_pitch = 0;  ///< Bytes from one pixel to the next.
  Index dst_pitch = 0;
  Index residual_pitch = 0;
  /// The destination's pixels from one output to the next: along the batch, and then each spatial axis. The outputs lie
  /// side by side, except in a phase of a transposed convolution.
  std::array<Index, 4> dst_spacing{};

  [[nodiscard]] Index output_pixels() const { return batch * filter.window.output_pixels(); }
  /// Those of the source and the destination, without gaps. The inputs of pixels that lie abreast overlap.
  [[nodiscard]] double tensor_bytes() const {
    return real(batch) * real(filter.window.input_pixels()) * real(std::min(filter.inputs(), src_pitch)) +
           real(output_pixels()) * real(filter.outputs() * size_of(output.type));
  }
  [[nodiscard]] bool outputs_are_adjacent() const { return dst_spacing == filter.window.adjacent_outputs(); }
  [[nodiscard]] bool can_be_one_row() const { return filter.window.is_pointwise() && outputs_are_adjacent(); }
  [[nodiscard]] ConvolutionProblem as_one_row() const {
    ConvolutionProblem row = *this;
    row.batch = 1;
    row.filter.window = Window::pointwise(output_pixels());
    row.dst_spacing = row.filter.window.adjacent_outputs();
    return row;
  }
  /// A slice is one plane of one image.
  [[nodiscard]] Index dst_pixel(Index slice, Index row, Index column) const {
    const Index depth = filter.window[0].output;
    return slice / depth * dst_spacing[0] + slice % depth * dst_spacing[1] + row * dst_spacing[2] +
           column * dst_spacing[3];
  }
};

struct Lookahead;

struct ConvolutionCall {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  std::byte* scratch = nullptr;  ///< Starts at a cache line.
  const Prepared<QuantizationValues>* values = nullptr;

  const std::byte* residual = nullptr;  ///< May be `dst`.
  SumFactors sum{};
  ByteBounds sum_bounds{};

  /// For `Rescale::dynamic`: the meaning of the source, or that of each of its pixels.
  Affine source{};
  const Affine* row_sources = nullptr;
  /// Weights that were not packed beforehand.
  const std::uint8_t* weights = nullptr;
  /// Among generated kernels: the zero point of `source`, repeated. Null if the values hold the padding.
  const std::byte* padding = nullptr;
  Lookahead* lookahead = nullptr;  ///< Also among those. Null unless the tensors are large.
};

class ConvolutionKernel : public Kernel<ConvolutionCall> {
 public:
  using Kernel::Kernel;

  [[nodiscard]] virtual Index scratch_bytes() const = 0;
  /// The result depends on the weights, the types, the rescale and the activation alone.
  [[nodiscard]] virtual std::unique_ptr<Prepared<QuantizationValues>> make_values() const = 0;
  /// How far a `Lookahead` must run ahead of it: within so many rows of the work, it takes the tensors in any order.
  /// 0 if it wants none.
  [[nodiscard]] virtual Index lead_rows() const { return 0; }
};

}  // namespace qkiln::kernels
