#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "qkiln/convolution.h"
#include "support/guarded_buffer.h"
#include "support/stage_values.h"

namespace qkiln::testing {

/// How the values of a tensor are drawn. Some backends choose their arithmetic from the values of the weights.
enum class Fill {
  uniform,
  wide_bell,    ///< Deviation 40, around the middle of the type.
  narrow_bell,  ///< Deviation 10.
  sparse,       ///< Nine in ten are the middle of the type.
  outliers,     ///< A narrow bell, with one in sixteen at an end of the type.
  borderline,   ///< Neighbours sum to about 128, where a 16-bit sum of two products begins to saturate.
  ends,         ///< Either end of the type, at random.
  alternating,  ///< Either end, in turn.
  middle,       ///< All of them: 0 in s8.
  highest,
  lowest,
};

enum class ZeroPoints { none, per_tensor, per_channel };

/// The geometry of a convolution. Empty lists mean what they do in the API.
struct ConvolutionShape {
  std::int64_t in_channels = 1;
  std::int64_t out_channels = 1;
  std::int64_t groups = 1;
  Dims input{};
  Dims kernel{};
  Dims stride{};
  Dims dilation{};
  Padding padding{};
  std::int64_t batch = 1;
};

/// Shapes with SAME padding.
ConvolutionShape dense(std::int64_t in_channels, std::int64_t out_channels, const Dims& input, const Dims& kernel,
                       const Dims& stride = {}, const Dims& dilation = {});
ConvolutionShape grouped(std::int64_t groups, std::int64_t inputs_each, std::int64_t outputs_each, const Dims& input,
                         const Dims& kernel, const Dims& stride = {}, const Dims& dilation = {});
ConvolutionShape depthwise(std::int64_t channels, const Dims& input, const Dims& kernel, const Dims& stride = {},
                           const Dims& dilation = {});

/// All else that makes a problem.
struct ConvolutionData {
  DataType src_type = DataType::u8;
  Fill source = Fill::uniform;
  DataType weights_type = DataType::s8;
  Fill weights = Fill::uniform;
  ZeroPoints weight_zero_points = ZeroPoints::none;
  Stage stage{};
  std::int64_t src_gap = 0;  ///< Elements between one pixel's channels and the next's.
  std::int64_t dst_gap = 0;
  bool with_hint = false;  ///< Whether packing is told the size of the input.
  /// How far the source's zero point lies above the lowest value of its type. If left out, it is drawn.
  std::optional<std::int32_t> src_zero_point_rise{};
  std::uint64_t seed = 1;
};

/// A small shape of each kernel family, with tails.
const std::vector<ConvolutionShape>& shape_of_each_family();
/// A few kinds of data that between them take every path through a kernel's loads, products and stores.
const std::vector<ConvolutionData>& usual_data();

std::string to_string(const ConvolutionShape& shape, const ConvolutionData& data);

/// A convolution that is ready to run.
struct PlannedConvolution {
  Convolution convolution;
  Quantization quantization;

  /// Runs with all buffers guarded and of their exact sizes. Returns the destination, with junk in its gaps.
  [[nodiscard]] Bytes run(ConstBuffer source, Placement placement = Placement::at_end,
                          Executor* executor = nullptr) const;
};

/// A problem with its seeded operands.
class ConvolutionCase {
 public:
  explicit ConvolutionCase(const ConvolutionShape& shape, const ConvolutionData& data = {});

  [[nodiscard]] PlannedConvolution plan(const Engine& engine, Placement weights_placement = Placement::at_end) const;
  /// What `portable` writes.
  [[nodiscard]] Bytes expected() const;
  /// Whether this engine runs a kernel of its own and writes `wanted`.
  [[nodiscard]] ::testing::AssertionResult writes(const Bytes& wanted, const Engine& engine,
                                                  std::span<const Placement> placements,
                                                  Executor* executor = nullptr) const;
  /// Whether every tested backend runs a kernel of its own and writes what `portable` does.
  [[nodiscard]] ::testing::AssertionResult matches_portable(std::span<const Placement> placements = all_placements,
                                                            Executor* executor = nullptr) const;

  std::string description;
  WeightsDesc weights_desc;
  InputHint hint;
  ConvolutionDesc desc;
  Bytes weights;  ///< In the order OIHW.
  Bytes source;
  StageValues values;

 private:
  ConvolutionCase(const ConvolutionShape& shape, const ConvolutionData& data, Random random);
};

}  // namespace qkiln::testing
