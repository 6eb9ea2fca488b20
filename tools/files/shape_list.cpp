#include "files/shape_list.h"

#include <algorithm>
#include <cctype>
#include <limits>
#include <map>
#include <span>

#include "files/csv.h"
#include "files/input.h"
#include "files/tensor.h"

namespace qkiln::tools {
namespace {

constexpr std::size_t max_list_bytes = 4 * mebibyte;
constexpr int max_header_line = 100;
constexpr std::size_t max_header_bytes = 65536;
constexpr std::int64_t max_number = std::numeric_limits<std::int32_t>::max();

using Cells = std::vector<std::string>;
using Names = std::vector<std::string_view>;

struct Schema {
  Names required;
  Names optional;
};

const Schema layer_schema{.required = {"name", "repeat", "batch", "in_channels", "out_channels", "groups", "input",
                                       "kernel", "stride", "dilation", "pad_begin", "pad_end"},
                          .optional = {"src_type", "src_zero_point", "layer_form", "output_padding"}};
const Schema operation_schema{
    .required = {"name", "op", "batch", "channels", "input"},
    .optional = {"repeat", "operand", "window", "stride", "pad_begin", "pad_end", "output", "src_type", "dst_type"}};
const Schema product_schema{.required = {"name", "rows", "depth", "columns"}, .optional = {"repeat", "dst_type"}};
const Schema reorder_schema{
    .required = {"name", "dims", "src_type", "src_layout", "dst_type", "dst_layout", "scale_axes"},
    .optional = {"rounding"}};

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

/// Makes "In Channels" and "in_channels" the same.
std::string letters_of(std::string_view title) {
  std::string letters = lower_case(std::string(title));
  std::erase_if(letters, [](unsigned char c) { return std::isalnum(c) == 0; });
  return letters;
}

/// A record, understood as the titles of one schema's columns.
struct Header {
  const Schema* schema = nullptr;
  char delimiter = ',';
  int line = 0;
  std::string_view text_from_here{};
  Cells titles{};
  std::multimap<std::string_view, std::size_t> positions{};

  void locate_columns() {
    for (std::size_t position = 0; position < titles.size(); ++position) {
      const std::string letters = letters_of(titles[position]);
      if (letters.empty()) continue;
      for (const Names* names : {&schema->required, &schema->optional}) {
        const auto match = std::ranges::find(*names, letters, letters_of);
        if (match != names->end()) positions.emplace(*match, position);
      }
    }
  }

  void check() const {
    for (const auto& [name, position] : positions) {
      if (positions.count(name) > 1) throw InputError("the column " + in_quotes(name) + " appears twice");
    }
    for (const std::string_view name : schema->required) {
      if (!positions.contains(name)) throw InputError("the header lacks the column " + in_quotes(name));
    }
  }
};

Cells split_line(std::string_view line, char delimiter) {
  try {
    return CsvReader(line, delimiter).next().value_or(Cells{});
  } catch (const InputError&) {
    return {};  // A title may hold a stray quote.
  }
}

/// The header is the first line that names three columns, under the delimiter and the schema that explain most of it.
Header find_header(std::string_view text) {
  for (int line = 1; line <= max_header_line && !text.empty(); ++line) {
    const std::string_view from_here = text;
    const std::string_view content = take_line(text);
    if (content.size() > max_header_bytes) {
      throw InputError("line " + std::to_string(line) + ": longer than the limit of 64 KiB for a title or a header");
    }
    Header best;
    for (const char delimiter : {',', ';', '\t', '|'}) {
      for (const Schema* schema : {&layer_schema, &reorder_schema, &operation_schema, &product_schema}) {
        Header header{.schema = schema, .delimiter = delimiter, .line = line, .text_from_here = from_here};
        header.titles = split_line(content, delimiter);
        header.locate_columns();
        if (header.positions.size() > best.positions.size()) best = std::move(header);
      }
    }
    if (best.positions.size() >= 3) return best;
  }
  throw InputError("line 1: no header here or in the next " + std::to_string(max_header_line - 1) +
                   " lines; expected columns such as name,repeat,batch,... or name,dims,src_type,... or "
                   "name,op,batch,... or name,rows,depth,...");
}

std::int64_t parse_bounded(std::string_view text, std::int64_t lowest) {
  const std::int64_t value = parse_whole_number(text);
  if (value < lowest || value > max_number) {
    throw InputError(std::to_string(value) + " is not in " + std::to_string(lowest) + " to " +
                     std::to_string(max_number));
  }
  return value;
}

Dims parse_dims(const std::string& cell, std::int64_t lowest) {
  constexpr std::string_view times_sign = "\xC3\x97";
  const std::string text = lower_case(cell);
  Dims dims;
  for (std::string_view rest = text; dims.size() < max_tensor_rank;) {
    const std::size_t end = std::min(rest.find('x'), rest.find(times_sign));
    dims.push_back(parse_bounded(rest.substr(0, end), lowest));
    if (end == std::string_view::npos) return dims;
    rest.remove_prefix(end + (rest[end] == 'x' ? 1 : times_sign.size()));
  }
  throw InputError("more than " + std::to_string(max_tensor_rank) + " axes");
}

/// One record's cells by column name.
class Record {
 public:
  Record(const Header& header, const Cells& cells) : header_(header), cells_(cells) {}

  [[nodiscard]] bool has(std::string_view column) const {
    const auto found = header_.positions.find(column);
    return found != header_.positions.end() && found->second < cells_.size() && !cells_[found->second].empty();
  }

  template <class Parse>
  auto read(std::string_view column, const Parse& parse) const {
    return at_place("column " + std::string(column), [&] {
      if (!has(column)) throw InputError("the value is missing");
      return parse(cells_[header_.positions.find(column)->second]);
    });
  }

  [[nodiscard]] std::string text(std::string_view column) const { return read(column, std::identity{}); }

  [[nodiscard]] std::int64_t number(std::string_view column, std::int64_t lowest) const {
    return read(column, [&](const std::string& cell) { return parse_bounded(cell, lowest); });
  }

  [[nodiscard]] DataType type(std::string_view column) const {
    return read(column, [](const std::string& cell) { return parse_data_type(lower_case(cell)); });
  }

  /// One of `names`, which are in the order of the enumeration.
  template <class Enum>
  [[nodiscard]] Enum choice(std::string_view column, std::span<const std::string_view> names) const {
    return read(column, [&](const std::string& cell) {
      const auto found = std::ranges::find(names, letters_of(cell), letters_of);
      if (found != names.end()) return static_cast<Enum>(found - names.begin());
      std::string known;
      for (const std::string_view name : names) known.append(known.empty() ? "" : ", ").append(name);
      throw InputError(in_quotes(cell) + " is not one of " + known);
    });
  }

  /// With a `rank`, there must be so many.
  [[nodiscard]] Dims dims(std::string_view column, std::int64_t lowest, std::size_t rank = 0) const {
    return read(column, [&](const std::string& cell) {
      Dims values = parse_dims(cell, lowest);
      if (rank != 0 && values.size() != rank) {
        throw InputError(in_quotes(cell) + " needs one number for each of the input's " + std::to_string(rank) +
                         " axes, joined by x");
      }
      return values;
    });
  }

 private:
  const Header& header_;
  const Cells& cells_;
};

LayerShape read_layer(const Record& record) {
  LayerShape layer;
  layer.batch = record.number("batch", 0);
  layer.in_channels = record.number("in_channels", 1);
  layer.out_channels = record.number("out_channels", 1);
  layer.groups = record.number("groups", 1);
  layer.input = record.dims("input", 1);
  const std::size_t rank = layer.input.size();
  layer.kernel = record.dims("kernel", 1, rank);
  layer.stride = record.dims("stride", 1, rank);
  layer.dilation = record.dims("dilation", 1, rank);
  layer.padding.begin = record.dims("pad_begin", 0, rank);
  layer.padding.end = record.dims("pad_end", 0, rank);
  if (record.has("src_type")) layer.src_type = record.type("src_type");
  if (record.has("src_zero_point")) {
    layer.src_zero_point = static_cast<std::int32_t>(record.number("src_zero_point", -max_number));
  }
  if (record.has("layer_form"))
    layer.form = record.choice<LayerForm>("layer_form", Names{"plain", "transposed", "residual"});
  if (record.has("output_padding")) {
    layer.output_padding = record.dims("output_padding", 0, rank);
    if (layer.form != LayerForm::transposed && layer.output_padding != Dims(rank, 0))
      throw InputError("column output_padding: only a transposed layer takes it");
  }
  return layer;
}

OperationShape read_operation(const Record& record) {
  using enum OperationKind;
  OperationShape shape;
  shape.op = record.choice<OperationKind>("op", operation_names);
  shape.batch = record.number("batch", 0);
  shape.channels = record.number("channels", 1);
  shape.input = record.dims("input", 1);
  const std::size_t rank = shape.input.size();
  const bool has_window = shape.op == max_pool || shape.op == average || shape.op == rescaled_average;
  const bool resizes = shape.op == resize_nearest || shape.op == resize_linear;
  const auto gives = [&](std::string_view column, bool is_used) {
    if (record.has(column) && !is_used)
      throw InputError("column " + std::string(column) + ": this op does not take it");
    return record.has(column);
  };
  if (gives("operand", shape.op == add || shape.op == subtract || shape.op == multiply)) {
    shape.operand =
        record.choice<OperandShape>("operand", Names{"tensor", "scalar", "per_channel", "per_image_and_channel"});
  }
  if (has_window || gives("window", false)) shape.window = record.dims("window", 1, rank);
  if (gives("stride", has_window)) shape.stride = record.dims("stride", 1, rank);
  if (gives("pad_begin", has_window)) shape.padding.begin = record.dims("pad_begin", 0, rank);
  if (gives("pad_end", has_window)) shape.padding.end = record.dims("pad_end", 0, rank);
  if (resizes || gives("output", false)) shape.output = record.dims("output", 1, rank);
  if (record.has("src_type")) shape.src_type = record.type("src_type");
  shape.dst_type = record.has("dst_type") ? record.type("dst_type") : shape.src_type;
  if ((has_window || resizes || shape.op == global_average) && shape.dst_type != shape.src_type) {
    throw InputError("column dst_type: this op keeps the source's type");
  }
  return shape;
}

ProductShape read_product(const Record& record) {
  const ProductShape shape{.rows = record.number("rows", 0),
                           .depth = record.number("depth", 1),
                           .columns = record.number("columns", 1),
                           .dst_type = record.has("dst_type") ? record.type("dst_type") : DataType::u8};
  if (shape.dst_type != DataType::u8 && shape.dst_type != DataType::f32) {
    throw InputError("column dst_type: a product gives u8 or f32");
  }
  return shape;
}

ReorderShape read_reorder(const Record& record) {
  ReorderShape reorder;
  reorder.dims = record.dims("dims", 0);
  reorder.src_type = record.type("src_type");
  reorder.src_layout = record.text("src_layout");
  reorder.dst_type = record.type("dst_type");
  reorder.dst_layout = record.text("dst_layout");
  if (record.has("scale_axes")) {
    for (const std::int64_t axis : record.dims("scale_axes", 0)) {
      if (axis >= std::ssize(reorder.dims)) {
        throw InputError("column scale_axes: " + join_dims(reorder.dims) + " has no axis " + std::to_string(axis));
      }
      reorder.scale_axes.push_back(static_cast<int>(axis));
    }
  }
  if (record.has("rounding")) {
    reorder.rounding =
        record.read("rounding", [](const std::string& cell) { return parse_rounding(lower_case(cell)); });
  }
  return reorder;
}

ListRow read_row(const Header& header, const Cells& cells) {
  for (std::size_t position = header.titles.size(); position < cells.size(); ++position) {
    if (!cells[position].empty()) throw InputError(in_quotes(cells[position]) + " lies beyond the last column");
  }
  const Record record(header, cells);
  ListRow row;
  row.name = record.text("name");
  if (header.schema == &layer_schema || record.has("repeat")) row.repeat = record.number("repeat", 0);
  if (header.schema == &layer_schema) {
    row.shape = read_layer(record);
  } else if (header.schema == &operation_schema) {
    row.shape = read_operation(record);
  } else if (header.schema == &product_schema) {
    row.shape = read_product(record);
  } else {
    row.shape = read_reorder(record);
  }
  return row;
}

bool is_blank_or_comment(const Header& header, const Cells& cells) {
  const auto filled = std::ranges::count_if(cells, [](const std::string& cell) { return !cell.empty(); });
  // A name may start with # too, but then the row has more cells.
  return filled == 0 || (cells.front().starts_with('#') && filled < (header.schema == &product_schema ? 4 : 6));
}

std::vector<std::string> unknown_titles(const Header& header) {
  Cells titles = header.titles;
  for (const auto& [name, position] : header.positions) titles[position].clear();
  std::erase(titles, "");
  return titles;
}

}  // namespace

ShapeList parse_shape_list(std::string_view bytes) {
  const std::string text = to_utf8(bytes);
  const Header header = find_header(text);
  const std::string header_place = "line " + std::to_string(header.line);
  at_place(header_place, [&] { header.check(); });

  ShapeList list{.ignored_columns = unknown_titles(header)};
  std::map<std::string, int> line_of_name;
  CsvReader reader(header.text_from_here, header.delimiter, header.line);
  while (const auto cells = reader.next()) {
    // The header comes first, and again wherever two files were joined.
    if (*cells == header.titles || is_blank_or_comment(header, *cells)) continue;
    at_place("line " + std::to_string(reader.line()), [&] {
      ListRow& row = list.rows.emplace_back(read_row(header, *cells));
      row.line = reader.line();
      if (const auto [first, is_new] = line_of_name.emplace(row.name, row.line); !is_new) {
        throw InputError("the name " + in_quotes(row.name) + " is taken by line " + std::to_string(first->second));
      }
    });
  }
  if (list.rows.empty()) throw InputError(header_place + ": no rows follow the header");
  return list;
}

ShapeList read_shape_list(const std::string& path) {
  return at_place(path, [&] { return parse_shape_list(read_file(path, max_list_bytes)); });
}

}  // namespace qkiln::tools
