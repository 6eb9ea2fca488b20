#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "qkiln/elementwise.h"
#include "qkiln/padding.h"
#include "qkiln/reorder.h"
#include "qkiln/types.h"

namespace qkiln::tools {

enum class LayerForm { plain, transposed, residual };

struct LayerShape {
  std::int64_t batch = 1;
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  std::int64_t groups = 1;
  Dims input{};
  Dims kernel{};
  Dims stride{};
  Dims dilation{};
  Padding padding{};
  DataType src_type = DataType::u8;
  std::int32_t src_zero_point = 0;
  LayerForm form = LayerForm::plain;
  Dims output_padding{};

  bool operator==(const LayerShape&) const = default;
};

struct ReorderShape {
  Dims dims{};
  DataType src_type = DataType::f32;
  std::string src_layout{};
  DataType dst_type = DataType::f32;
  std::string dst_layout{};
  std::vector<int> scale_axes{};
  std::optional<Rounding> rounding{};

  bool operator==(const ReorderShape&) const = default;
};

enum class OperationKind {
  table,
  scale_shift,
  prelu,
  add,
  subtract,
  multiply,
  max_pool,
  average,
  rescaled_average,
  global_average,
  resize_nearest,
  resize_linear,
  softmax,
  layer_norm
};

inline constexpr auto operation_names = std::to_array<std::string_view>(
    {"table", "scale_shift", "prelu", "add", "subtract", "multiply", "max_pool", "average", "rescaled_average",
     "global_average", "resize_nearest", "resize_linear", "softmax", "layer_norm"});

/// One of the operations between convolutions. Each reads only the fields that it has a use for.
struct OperationShape {
  OperationKind op = OperationKind::table;
  std::int64_t batch = 1;
  std::int64_t channels = 0;
  Dims input{};
  OperandShape operand = OperandShape::tensor;
  Dims window{};
  Dims stride{};
  Padding padding{};
  Dims output{};
  DataType src_type = DataType::u8;
  DataType dst_type = DataType::u8;

  bool operator==(const OperationShape&) const = default;
};

/// A matrix product. To f32 it has the dynamic rescale.
struct ProductShape {
  std::int64_t rows = 1;
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  DataType dst_type = DataType::u8;

  bool operator==(const ProductShape&) const = default;
};

struct ListRow {
  std::string name{};
  std::int64_t repeat = 1;
  std::variant<LayerShape, ReorderShape, OperationShape, ProductShape> shape{};
  int line = 0;
};

/// A benchmark list, as docs/formats.md describes it. It has at least one row, and all are of one kind.
struct ShapeList {
  std::vector<ListRow> rows{};
  std::vector<std::string> ignored_columns{};
};

ShapeList parse_shape_list(std::string_view bytes);

/// The same from a file, which errors name.
ShapeList read_shape_list(const std::string& path);

}  // namespace qkiln::tools
