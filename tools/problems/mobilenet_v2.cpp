#include "problems/mobilenet_v2.h"

#include <algorithm>
#include <array>

namespace qkiln::tools {
namespace {

/// A run of inverted residual blocks. Only the first has the stride.
struct Stage {
  std::int64_t expansion;
  std::int64_t channels;
  int blocks;
  std::int64_t stride;
};

constexpr std::array<Stage, 7> stages{
    {{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1}}};

}  // namespace

std::vector<ListRow> mobilenet_v2_layers() {
  std::vector<ListRow> rows;
  std::int64_t channels = 3;
  std::int64_t size = 224;
  const auto add = [&](const std::string& name, std::int64_t out_channels, std::int64_t kernel = 1,
                       std::int64_t stride = 1, std::int64_t groups = 1) {
    LayerShape layer{.in_channels = channels, .out_channels = out_channels, .groups = groups};
    layer.input = Dims(2, size);
    layer.kernel = Dims(2, kernel);
    layer.stride = Dims(2, stride);
    layer.dilation = Dims(2, 1);
    layer.padding.begin = layer.padding.end = Dims(2, kernel / 2);
    rows.push_back({.name = "mobilenet_v2." + name, .shape = std::move(layer)});
    channels = out_channels;
    size /= stride;
  };

  add("stem", 32, 3, 2);
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const Stage& stage = stages[index];
    for (int block = 0; block < stage.blocks; ++block) {
      const std::string prefix = std::to_string(index + 1) + '.' + std::to_string(block);
      if (stage.expansion != 1) add(prefix + ".expand", channels * stage.expansion);
      add(prefix + ".dw", channels, 3, block == 0 ? stage.stride : 1, channels);
      add(prefix + ".project", stage.channels);
    }
  }
  add("head", 1280);
  return rows;
}

ShapeList mobilenet_v2_list() {
  ShapeList list;
  for (const ListRow& layer : mobilenet_v2_layers()) {
    const auto same = std::ranges::find(list.rows, layer.shape, &ListRow::shape);
    if (same == list.rows.end()) {
      list.rows.push_back(layer);
    } else {
      ++same->repeat;
    }
  }
  return list;
}

}  // namespace qkiln::tools
