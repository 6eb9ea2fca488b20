#include <algorithm>

#include "match/operators.h"

namespace qkiln::ort {
namespace {

ResizeMode read_mode(const Node& node) {
  using enum ResizeMode;
  if (choice<bool>(node, "mode", {{"nearest", false}, {"linear", true}})) return linear;
  return choice<ResizeMode>(node, "nearest_mode",
                            {{"round_prefer_floor", round_prefer_floor},
                             {"round_prefer_ceil", round_prefer_ceil},
                             {"floor", floor},
                             {"ceil", ceil}});
}

Coordinates read_coordinates(const Node& node) {
  using enum Coordinates;
  return choice<Coordinates>(node, "coordinate_transformation_mode",
                             {{"half_pixel", half_pixel},
                              {"half_pixel_symmetric", half_pixel_symmetric},
                              {"pytorch_half_pixel", pytorch_half_pixel},
                              {"align_corners", align_corners},
                              {"asymmetric", asymmetric},
                              {"tf_half_pixel_for_nn", tf_half_pixel_for_nn}});
}

/// The list may be only for the node's `axes`.
template <class Number>
std::vector<Number> with_entry_for_each_axis(const Pattern& pattern, const std::vector<Number>& list,
                                             Number otherwise) {
  const Dims axes = attribute(pattern.node(), "axes", Dims{});
  if (axes.empty() || list.empty()) return list;
  require(axes.size() == list.size(), "its axes do not fit its scales or sizes");
  return on_all_axes<Number>(pattern, axes, list, otherwise);
}

/// Sizes that are computed are checked by each plan.
TensorId read_sizes(Pattern& pattern) {
  const TensorId id = pattern.sizes(3, "sizes");
  const std::optional<Dims>& sizes = pattern.value(id).indices;
  if (!sizes) {
    require(!pattern.node().attributes.contains("axes"), "it has both computed sizes and axes");
    return id;
  }
  require(all_in_range(*sizes, 1), "its sizes are out of range");
  return pattern.constant_sizes(with_entry_for_each_axis<std::int64_t>(pattern, *sizes, -1));
}

op::Resize describe_resize(Pattern& pattern, const Value& sizes) {
  constexpr int has_modes_since = 11;
  const Node& node = pattern.node();
  require(node.version >= has_modes_since, "it is of operator set 10");
  require(integer(node, "antialias", 0) == 0, "it filters against aliasing");
  require(attribute<std::string>(node, "keep_aspect_ratio_policy", "stretch") == "stretch",
          "it keeps the aspect ratio");
  op::Resize resize{.mode = read_mode(node), .coordinates = read_coordinates(node)};
  if (sizes.indices == Dims{})
    resize.scales = with_entry_for_each_axis(pattern, pattern.take_constant(node.input(2)).values, 1.0F);
  require(std::ranges::all_of(resize.scales, [](float scale) { return scale >= 0x1p-20F && scale <= 0x1p20F; }),
          "its scales are out of range");
  return resize;
}

void check_axes(const Pattern& pattern, const std::vector<float>& scales, const Value& sizes) {
  const std::optional<Dims>& declared = pattern.value(pattern.node().input(0)).shape;
  const std::size_t rank =
      sizes.indices ? std::max(scales.size(), sizes.indices->size()) : declared.value_or(Dims{}).size();
  const Dims shape = declared.value_or(Dims(rank, -1));
  require(rank >= 3 && rank <= 5 && shape.size() == rank, "it does not have 1 to 3 spatial axes");
  if (!sizes.indices) return;
  const auto keeps = [&](std::size_t axis) {
    return !scales.empty() ? scales[axis] == 1 : (*sizes.indices)[axis] == -1 || (*sizes.indices)[axis] == shape[axis];
  };
  require(keeps(0) && (keeps(1) || keeps(rank - 1)), "it may resize the batch or the channels");
}

}  // namespace

void match_resize(Pattern& pattern) {
  const TensorId sizes = read_sizes(pattern);
  op::Resize resize = describe_resize(pattern, pattern.value(sizes));
  check_axes(pattern, resize.scales, pattern.value(sizes));
  const Node& node = pattern.node();
  if (resize.mode != ResizeMode::linear || !pattern.in_floats()) {
    match_selection(pattern, resize, node.outputs, {sizes});
    return;
  }
  const Quantized src = pattern.take_dequantize(node.input(0));
  const Ending ending = pattern.take_ending(node.outputs.at(0));
  const DataType type = pattern.type_8_bit(ending.dst.data);
  resize.src = pattern.affine(src);
  resize.dst = pattern.affine(ending.dst);
  check_ratio(resize.src.scale / resize.dst.scale);
  const TensorId data = pattern.stored_as(type, src.data, resize.src);
  pattern.finish(pattern.compute(resize, {data, sizes}, type), ending);
}

}  // namespace qkiln::ort
