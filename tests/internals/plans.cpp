#include "plans.h"

#include <algorithm>

#include "kernels/cropped/driver.h"
#include "kernels/dense/driver.h"
#include "kernels/depthwise/driver.h"
#include "kernels/direct/driver.h"
#include "kernels/families.h"
#include "kernels/winograd/driver.h"
#include "support/random.h"

namespace qkiln::testing {
namespace {

kernels::Filter filter_of(const Layer& layer) {
  kernels::Filter filter{
      .groups = layer.groups, .group_inputs = layer.group_inputs, .group_outputs = layer.group_outputs};
  for (int axis = 0; axis < 3; ++axis) {
    filter.window[axis] = {.kernel = layer.kernel[axis],
                           .stride = layer.stride,
                           .dilation = layer.dilation,
                           .input = layer.image[axis],
                           .output = ceil_div(layer.image[axis], layer.stride),
                           .pad = layer.kernel[axis] / 2 * layer.dilation};
  }
  return filter;
}

std::vector<std::uint8_t> draw_weights(const Layer& layer) {
  const kernels::Filter filter = filter_of(layer);
  std::vector<std::uint8_t> weights(filter.outputs() * filter.depth());
  Random random(1);
  random.fill(weights);
  for (std::uint8_t& weight : weights) {
    if (layer.spread == Spread::small) weight = weight % 64 - 32;
    if (layer.spread == Spread::medium) weight = weight % 128 - 64;
    if (layer.spread == Spread::one_sign) weight = weight % 32 + 96;
    if (layer.spread == Spread::bell) weight = std::clamp(static_cast<int>(random.bell(40)), -127, 127);
  }
  return weights;
}

bool copies_windows(const kernels::dense::Plan& plan) { return !plan.sheets.empty(); }
bool copies_windows(const kernels::cropped::Plan& /*plan*/) { return true; }
bool copies_windows(const auto& /*plan*/) { return false; }

}  // namespace

std::string to_string(const Layer& layer) {
  return join({layer.groups,
               " groups of ",
               layer.group_inputs,
               " to ",
               layer.group_outputs,
               ", kernel ",
               layer.kernel[0],
               "x",
               layer.kernel[1],
               "x",
               layer.kernel[2],
               ", stride ",
               layer.stride,
               ", dilation ",
               layer.dilation,
               ", spread ",
               static_cast<int>(layer.spread),
               ", ",
               layer.batch,
               " images of height ",
               layer.image[1]});
}

LayerWeights::LayerWeights(const Layer& layer)
    : bytes_(draw_weights(layer)),
      zero_point_(layer.spread == Spread::off_centre ? 100 : 0),
      reader({.filter = filter_of(layer),
              .batch = layer.batch,
              .data = bytes_.data(),
              .group_stride = layer.group_outputs * filter_of(layer).depth(),
              .output_stride = filter_of(layer).depth(),
              .input_stride = 1,
              .tap_strides = {layer.kernel[1] * layer.kernel[2] * layer.group_inputs,
                              layer.kernel[2] * layer.group_inputs, layer.group_inputs},
              .zero_points = {&zero_point_, 1}}) {}

kernels::ConvolutionProblem problem_of(const Layer& layer) {
  const kernels::Filter filter = filter_of(layer);
  return {.filter = filter,
          .batch = layer.batch,
          .src_type = layer.src_type,
          .output = layer.output,
          .src_pitch = filter.inputs(),
          .dst_pitch = filter.outputs() * size_of(layer.output.type),
          .residual_pitch = filter.outputs(),
          .dst_spacing = filter.window.adjacent_outputs()};
}

std::vector<LayerPlan> plans_for(const Layer& layer, const isa::Target& target, const Layer* packed_for) {
  const LayerWeights weights(packed_for != nullptr ? *packed_for : layer);
  const kernels::ConvolutionProblem problem = problem_of(layer);
  std::vector<LayerPlan> plans;
  const kernels::Choice choice = kernels::choose_family(weights.reader, target);
  const auto add = [&]<class Format>(const kernels::Offer<Format>& offer) {
    if (!offer.format) return;
    const auto plan = make_plan(problem, *offer.format, target);
    // A kernel needs neither weights nor code until it runs.
    const auto kernel = make_kernel(plan, {}, target, nullptr);
    plans.push_back({plan.spec, kernel->scratch_bytes(), kernel->name(), std::holds_alternative<Format>(choice.format),
                     copies_windows(plan)});
  };
  add(kernels::dense::choose_format(weights.reader, target));
  add(kernels::cropped::choose_format(weights.reader, target));
  add(kernels::direct::choose_format(weights.reader, target));
  add(kernels::depthwise::choose_format(weights.reader, target));
  add(kernels::winograd::choose_format(weights.reader, target));
  return plans;
}

const std::vector<Layer>& varied_layers() {
  static const std::vector<Layer> layers = [] {
    std::vector<Layer> all;
    for (Layer layer : std::initializer_list<Layer>{
             {1, 67, 83},
             {1, 35, 83, {1, 3, 3}},
             {1, 3, 21, {1, 7, 7}, 2},
             {2, 19, 17, {3, 3, 3}, 1, 2},
             {83, 1, 1, {1, 3, 3}},
             {83, 1, 1, {1, 5, 5}, 2},
             {19, 1, 1, {3, 3, 3}, 1, 2},
             {83, 1, 1, {1, 3, 3}, 1, 19},
             {13, 1, 3, {1, 3, 3}},
             {21, 4, 4, {1, 3, 3}},
             {8, 8, 8, {1, 3, 3}, 2},
             {1, 35, 19, {1, 3, 3}, 1, 9},
             {1, 35, 7, {1, 3, 3}, 1, 9},
             {3, 2, 2, {1, 1, 1}, 2},
             {3, 22, 19, {1, 3, 3}, 2},
             {1, 99, 35, {1, 3, 3}, 1, 9},
             {1, 99, 3, {1, 3, 3}, 2},
         }) {
      for (const Spread spread : all_spreads) {
        layer.spread = spread;
        layer.src_type = all.size() % 3 == 1 ? DataType::s8 : DataType::u8;
        all.push_back(layer);
      }
    }
    return all;
  }();
  return layers;
}

}  // namespace qkiln::testing
