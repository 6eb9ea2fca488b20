#include <gtest/gtest.h>

#include <functional>

#include "files/csv.h"
#include "files/npy.h"
#include "files/shape_list.h"
#include "npy_bytes.h"
#include "problems/compare.h"
#include "problems/mobilenet_v2.h"
#include "problems/workload.h"

namespace qkiln::tools {
namespace {

using namespace std::string_literals;

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

void expect_error(const std::function<void()>& action, const std::string& part) {
  const std::string message = error_of(action);
  EXPECT_TRUE(message.find(part) != std::string::npos) << '"' << message << "\" lacks \"" << part << '"';
}

std::string replace_all(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

const std::string s16_header = "{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3), }";
const std::string s16_data = "\1\0\2\0\3\0\4\0\5\0\376\377"s;

TEST(Npy, EveryVersionAndOrderGivesTheSameValues) {
  for (const std::string& file : {
           npy_bytes(s16_header, s16_data),
           npy_bytes(s16_header, s16_data, 2),
           npy_bytes(s16_header, s16_data, 3),
           npy_bytes(replace_all(s16_header, "<", ">"), "\0\1\0\2\0\3\0\4\0\5\377\376"s),
           npy_bytes(replace_all(s16_header, "False", "True"), "\1\0\4\0\2\0\5\0\3\0\376\377"s),
           npy_bytes(R"({"shape":(2L,3L),"fortran_order":True,"descr":">i2"})", "\0\1\0\4\0\2\0\5\0\3\377\376"s),
       }) {
    const Tensor tensor = parse_npy(file);
    EXPECT_EQ(tensor.type, DataType::s16);
    EXPECT_EQ(tensor.shape, (Dims{2, 3}));
    EXPECT_EQ(tensor.to_vector<int>(), (std::vector{1, 2, 3, 4, 5, -2}));
  }
}

TEST(Npy, FortranOrderReversesAllAxes) {
  const Tensor tensor =
      parse_npy(npy_bytes("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 2)}", "agciekbhdjfl"));
  EXPECT_EQ(std::string(tensor.bytes.begin(), tensor.bytes.end()), "abcdefghijkl");
}

TEST(Npy, ReadsScalarsAndEmptyArrays) {
  EXPECT_EQ(parse_npy(npy_bytes(replace_all(s16_header, "2, 3", ""), "\7\0"s)).to_vector<int>(), std::vector{7});
  EXPECT_EQ(parse_npy(npy_bytes(replace_all(s16_header, "2, 3", "0, 3"), "")).shape, (Dims{0, 3}));
}

TEST(Npy, ReadsFloat16AsItsBits) {
  const Tensor tensor =
      parse_npy(npy_bytes("{'descr': '>f2', 'fortran_order': False, 'shape': (2,)}", "\x3C\0\xC0\0"s));
  EXPECT_TRUE(tensor.is_float16);
  EXPECT_EQ(tensor.bytes, (decltype(tensor.bytes){0, 0x3C, 0, 0xC0}));
}

TEST(Npy, EveryTruncationNamesAByte) {
  const std::string file = npy_bytes(s16_header, s16_data);
  for (std::size_t size = 0; size < file.size(); ++size)
    expect_error([&] { parse_npy(file.substr(0, size)); }, "byte ");
}

TEST(Npy, FaultsAreNamed) {
  const auto with = [](const char* from, const char* to) {
    return npy_bytes(replace_all(s16_header, from, to), s16_data);
  };
  const std::vector<std::pair<std::string, std::string>> faults{
      {"PK\3\4 an .npz archive", "not a .npy file"},
      {npy_bytes(s16_header, s16_data, 4), "version 4"},
      {"\x93NUMPY\2\0\377\377\377\377"s, "the limit is 65535"},
      {npy_bytes(s16_header, s16_data + "x"), "needs 12 bytes of data, but 13 follow"},
      {with("i2", "f8"), R"(the type "<f8")"},
      {with("'shape': (2, 3), ", ""), R"(lacks "shape")"},
      {with("2, 3", "-2, 3"), "negative"},
      {with("2, 3", "4294967296, 4294967296"), "limit of 1024 MiB"},
      {with("2, 3", "99999999999999999999"), "64-bit size"},
  };
  for (const auto& fault : faults) {
    expect_error([&] { parse_npy(fault.first); }, fault.second);
  }
}

const std::string layer_header =
    "name,repeat,batch,in_channels,out_channels,groups,input,kernel,stride,dilation,pad_begin,pad_end\n";
const std::string layer_row = "first,2,4,6,1280,1,9x8,3x1,2x1,1x2,1x0,0x3\n";
const std::string layer_list = layer_header + layer_row;

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string text = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char c : ascii) text += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return text;
}

TEST(ShapeList, SpreadsheetFormsReadLikeACleanFile) {
  const LayerShape layer{.batch = 4,
                         .in_channels = 6,
                         .out_channels = 1280,
                         .input = {9, 8},
                         .kernel = {3, 1},
                         .stride = {2, 1},
                         .dilation = {1, 2},
                         .padding = {.begin = {1, 0}, .end = {0, 3}}};
  const std::vector<std::string> forms{
      layer_list,
      "\xEF\xBB\xBF" + layer_list,
      replace_all(layer_list, "\n", "\r\n"),
      replace_all(layer_list, "\n", "\r"),
      replace_all(layer_list, "\n", ",,\n"),
      replace_all(layer_list, ",", " , "),
      "sep=;\n" + replace_all(layer_list, ",", ";"),
      utf16(replace_all(layer_list, ",", "\t"), false),
      utf16(layer_list, true),
      '"' + replace_all(replace_all(layer_list, ",", "\",\""), "\n", "\"\n\"") + '"',
      "\"Layers; by name, 7\" wide,,\n\n" + layer_header + ",,,\n\n# a remark\n" + layer_row + layer_header,
      replace_all(layer_list, "1280", "\"1,280\""),
      replace_all(layer_list, "1280", "1.2800E+03"),
      replace_all(layer_list, "9x8", "9 \xC3\x97 8"),
      "Pad End,PAD_BEGIN,Dilation,Stride,Kernel,Input,Groups,Out Channels,in-channels,Batch,Repeat,Name\n"
      "0x3,1X0,1x2,2x1,3x1,9x8,1,1280.0,6,4,2,first"s,
  };
  for (const std::string& text : forms) {
    SCOPED_TRACE(text);
    const ShapeList list = parse_shape_list(text);
    ASSERT_EQ(list.rows.size(), 1U);
    EXPECT_EQ(list.rows[0].name, "first");
    EXPECT_EQ(list.rows[0].repeat, 2);
    EXPECT_TRUE(std::get<LayerShape>(list.rows[0].shape) == layer);
    EXPECT_TRUE(list.ignored_columns.empty());
  }
}

TEST(ShapeList, OptionalColumnsReachTheWorkloadAndOthersAreReported) {
  const ShapeList list =
      parse_shape_list("src_type,src_zero_point,notes," + layer_header + "S8,-7,\"a\nb\"," + layer_row);
  EXPECT_EQ(list.ignored_columns, std::vector{"notes"s});
  const auto problem = std::get<ConvolutionProblem>(make_workload(list.rows[0]));
  EXPECT_EQ(problem.desc.src_type, DataType::s8);
  EXPECT_EQ(problem.values.scalars.src_zero_point, -7);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(problem.src.bytes.data()) % 64, 0U);
}

TEST(ShapeList, RoundingMovesTheScalesToTheDestination) {
  const ShapeList list = parse_shape_list(
      "name,dims,src_type,src_layout,dst_type,dst_layout,scale_axes,rounding\n"
      "plain,1x3x2x2,f32,nchw,u8,nhwc,1\nrounded,1x3x2x2,f32,nchw,u8,nhwc,,divide_away\n");
  const auto plain = std::get<ReorderProblem>(make_workload(list.rows[0]));
  EXPECT_EQ(plain.src_scales.value().values, std::vector(3, 0.37F));
  EXPECT_FALSE(plain.dst_scales || plain.dst_zero_points);
  const auto rounded = std::get<ReorderProblem>(make_workload(list.rows[1]));
  EXPECT_EQ(rounded.dst_scales.value().values, std::vector{0.37F});
  EXPECT_EQ(rounded.dst_zero_points.value().values, std::vector{3});
  EXPECT_EQ(rounded.rounding, Rounding::divide_away);
  EXPECT_FALSE(rounded.src_scales);
}

TEST(ShapeList, OperationsReadAsASpreadsheetSavesThemAndRefuseWhatTheyDoNotTake) {
  const std::string header = "Name;Op;Batch;Channels;Input;Operand;Output\r\n";
  const ShapeList list =
      parse_shape_list(header + "se;Multiply;2;8;4x5;Per Image and Channel;\r\nup;resize-linear;1;3;4;;9\r\n");
  const auto multiply = std::get<ElementwiseProblem>(make_workload(list.rows.at(0)));
  EXPECT_EQ(multiply.desc.kind, ElementwiseKind::multiply);
  EXPECT_EQ(multiply.b.count(), 16);
  EXPECT_EQ(std::get<ResizeProblem>(make_workload(list.rows.at(1))).desc.output, Dims{9});
  for (const auto& [row, words] : {std::pair("a;gelu;1;1;1;;", "column op: "),
                                   std::pair("a;table;1;1;1;scalar;", "column operand: this op does not take it"),
                                   std::pair("a;resize_linear;1;1;1;;", "column output: the value is missing")}) {
    try {
      parse_shape_list(header + row);
      ADD_FAILURE() << row;
    } catch (const InputError& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  }
}

TEST(ShapeList, FaultsNameTheLineAndTheColumn) {
  const auto with = [](const char* from, const char* to) { return replace_all(layer_list, from, to); };
  const std::vector<std::pair<std::string, std::string>> faults{
      {"", "line 1: no header"},
      {layer_row, "line 1: no header"},
      {layer_header, "line 1: no rows"},
      {std::string(70000, ','), "line 1: longer than the limit"},
      {"PK\3\4\0"s, "not a text file"},
      {with("groups", "group"), R"(line 1: the header lacks the column "groups")"},
      {with("groups", "groups,Groups"), R"("groups" appears twice)"},
      {with("1280", "12.5"), R"(line 2: column out_channels: "12.5" is not a whole number)"},
      {with("1280", "1.28E+03"), "may have been rounded"},
      {with("1280", "1.285E+02"), "not a whole number"},
      {with("1280", "1.000"), "may mean 1 or 1000"},
      {with("1280", "99999999999999999999"), "too large"},
      {with("2x1", "0x1"), "line 2: column stride: 0 is not in 1 to"},
      {with("3x1", "3"), "line 2: column kernel"},
      {with(",0x3", ""), "line 2: column pad_end: the value is missing"},
      {with("0x3", "0x3,7"), "beyond the last column"},
      {with("first", "\"first"), "line 2: a quote is never closed"},
      {layer_list + "\r\n" + layer_row, R"(line 4: the name "first" is taken by line 2)"},
  };
  for (const auto& fault : faults) {
    expect_error([&] { parse_shape_list(fault.first); }, fault.second);
  }
}

TEST(ShapeList, TheBuiltInListIsTheOneInBench) {
  const ShapeList file = read_shape_list(QKILN_LISTS "/mobilenet_v2.csv");
  const ShapeList built_in = mobilenet_v2_list();
  EXPECT_EQ(mobilenet_v2_layers().size(), 52U);
  ASSERT_EQ(built_in.rows.size(), file.rows.size());
  for (std::size_t index = 0; index < file.rows.size(); ++index) {
    const ListRow& row = built_in.rows[index];
    const ListRow& expected = file.rows[index];
    EXPECT_TRUE(row.name == expected.name && row.repeat == expected.repeat && row.shape == expected.shape) << row.name;
  }
}

TEST(Csv, WrittenCellsReadBack) {
  const std::string text = R"(a "b", c)";
  EXPECT_EQ(CsvReader(csv_cell(text) + ",d", ',').next(), (std::vector{text, "d"s}));
}

Tensor scalar(DataType type, double stored) {
  Tensor tensor = Tensor::filled(type, {1});
  tensor.set(0, stored);
  return tensor;
}

TEST(Compare, OnlyNansMayDifferInTheirBits) {
  using enum DataType;
  EXPECT_FALSE(first_difference(scalar(f16, 0x7E00), scalar(f16, 0xFC01)));
  EXPECT_FALSE(first_difference(scalar(bf16, 0x7FC0), scalar(bf16, 0xFF81)));
  EXPECT_TRUE(first_difference(scalar(f16, 0x7C00), scalar(f16, 0x7E00)));
  EXPECT_TRUE(first_difference(scalar(bf16, 0x7E00), scalar(bf16, 0x7E01)));
  EXPECT_TRUE(first_difference(scalar(f32, 0.0), scalar(f32, -0.0)));
}

TEST(Compare, ToleranceIsAbsolute) {
  EXPECT_FALSE(first_difference(scalar(DataType::f32, 1), scalar(DataType::f32, 1.25), 0.25));
  EXPECT_EQ(first_difference(scalar(DataType::f32, 1), scalar(DataType::f32, 1.5), 0.25),
            "element [0] is 1, expected 1.5 (1 of 1 differ)");
}

}  // namespace
}  // namespace qkiln::tools
