#pragma once

#include <vector>

#include "files/shape_list.h"

namespace qkiln::tools {

/// The 52 convolutions of MobileNetV2 (Sandler et al., 2018) on a 224x224 image, in the network's order.
std::vector<ListRow> mobilenet_v2_layers();

/// The same as a benchmark list: each shape once, under its first name, with `repeat` counting them.
ShapeList mobilenet_v2_list();

}  // namespace qkiln::tools
