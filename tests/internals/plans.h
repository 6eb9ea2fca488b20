#pragma once

// Plans and code for any target, whatever this processor runs.

#include <variant>
#include <vector>

#include "kernels/cropped/plan.h"
#include "kernels/dense/plan.h"
#include "kernels/depthwise/plan.h"
#include "kernels/direct/plan.h"
#include "kernels/winograd/plan.h"

namespace qkiln::testing {

/// The weights decide which arithmetic a kernel can use.
enum class Spread {
  small,       ///< No two pairs can saturate together.
  medium,      ///< No pair can alone.
  one_sign,    ///< Every pair can, unless the source is mirrored.
  full,        ///< All of s8.
  off_centre,  ///< With a zero point that takes them beyond s8.
  bell,        ///< As in a trained layer with a scale for each channel: a few pairs can saturate.
};

inline constexpr std::array all_spreads{Spread::small, Spread::medium,     Spread::one_sign,
                                        Spread::full,  Spread::off_centre, Spread::bell};

/// A convolution, padded so that it has outputs at any size.
struct Layer {
  Index groups = 1;
  Index group_inputs = 1;
  Index group_outputs = 1;
  std::array<Index, 3> kernel{1, 1, 1};
  Index stride = 1;
  Index dilation = 1;
  Spread spread = Spread::small;
  DataType src_type = DataType::u8;
  kernels::OutputSpec output{.type = DataType::u8, .rescale = Rescale::floating};
  Index batch = 1;
  std::array<Index, 3> image{1, 19, 19};
};

std::string to_string(const Layer& layer);
/// On tensors without gaps.
kernels::ConvolutionProblem problem_of(const Layer& layer);

/// A layer's seeded weights. The reader points into it.
class LayerWeights {
 public:
  explicit LayerWeights(const Layer& layer);
  LayerWeights(const LayerWeights&) = delete;
  LayerWeights& operator=(const LayerWeights&) = delete;

 private:
  std::vector<std::uint8_t> bytes_;
  std::int32_t zero_point_;

 public:
  const kernels::WeightReader reader;
};

struct LayerPlan {
  std::variant<kernels::dense::Spec, kernels::cropped::Spec, kernels::direct::Spec, kernels::depthwise::Spec,
               kernels::winograd::Spec>
      spec;
  Index scratch_bytes = 0;
  std::string kernel_name;
  bool is_chosen = false;  ///< Whether its family is the one that an engine would choose.
  /// Whether it stages a source pixel for each window that reads it, or for each row of those.
  bool copies_windows = false;
};

/// A plan from each family that accepts the layer, not only from the one that an engine would choose. The dense
/// one is first. The formats are chosen for `packed_for`, if that is given.
std::vector<LayerPlan> plans_for(const Layer& layer, const isa::Target& target, const Layer* packed_for = nullptr);

/// Layers that between them reach every family, arithmetic and way of staging.
const std::vector<Layer>& varied_layers();

}  // namespace qkiln::testing
