#pragma once

// What the engine and every backend agree on about a convolution. All of it has been validated.

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "isa/base/tiled_kernel.h"
#include "kernels/window.h"
#include "qkiln/output_stage.h"

namespace qkiln::kernels {

struct Filter {
  Index groups = 1;
  Index group_inputs = 1;   ///< Input channels in a group.
  Index group_outputs = 1;  ///< Output channels in a group.
  Window window{};

  [[nodiscard]] Index inputs() const { return groups * group_inputs; }
  [[nodiscard]] Index outputs() const { return groups * group_outputs; }
  /// Products per output.
  [[nodiscard]] Index depth() const { return window.taps() * group_inputs; }
};

/// The caller's weights. Of the filter's window, only kernel, stride and dilation are known yet.
struct WeightsView {
  Filter filter{};
  DataType type = DataType::s8;
  const std::uint8_t* data = nullptr;
  Index output_stride = 0;
  Index input_stride = 0;
  std::array<Index, 3> tap_strides{};
  std::span<const std::int32_t> zero_points{};
};

struct OutputSpec {
  DataType type = DataType::s32;
  Rescale rescale = Rescale::none;
  Activation activation = Activation::none;

  auto operator<=>(const OutputSpec&) const = default;
};

struct ConvolutionProblem {
  Filter filter{};
  Index batch = 1;
  DataType src_type = DataType::u8;
  OutputSpec output{};
  Index src_pitch = 0;  ///< Bytes from one pixel to the next.
  Index dst_pitch = 0;

  [[nodiscard]] Index output_pixels() const { return batch * filter.window.output_pixels(); }
};

/// The value for a channel, from a list that has none, one for all, or one for each.
template <class Value>
Value for_channel(std::span<const Value> values, Index channel, Value if_none = {}) {
  if (values.empty()) return if_none;
  return values[values.size() == 1 ? 0 : channel];
}

struct ConvolutionCall {
  const std::byte* src = nullptr;
  std::byte* dst = nullptr;
  std::byte* scratch = nullptr;  ///< Starts at a cache line.
  const Prepared<QuantizationValues>* values = nullptr;
  /// What a task's earlier ranges of this run left in the scratch, in the kernel's own numbering; 0 for nothing.
  Index* staged = nullptr;

  /// Whether the scratch still has to be filled for this box. It then counts as filled.
  [[nodiscard]] bool must_stage(Index box) const { return std::exchange(*staged, box + 1) != box + 1; }
};

class ConvolutionKernel : public TiledKernel {
 public:
  [[nodiscard]] virtual Index scratch_bytes() const = 0;
  /// The result depends on the weights, the types and the output stage alone.
  [[nodiscard]] virtual std::unique_ptr<Prepared<QuantizationValues>> make_values() const = 0;
  virtual void run(const ConvolutionCall& call, Range tiles) const = 0;
};

}  // namespace qkiln::kernels
