#include "base/data_type.h"

#include <array>

#include "base/names.h"

namespace qkiln {
namespace {

constexpr auto type_names = std::to_array<std::string_view>({"f32", "f16", "bf16", "s32", "s16", "s8", "u8"});

}  // namespace

int size_of(DataType type) {
  constexpr std::array sizes{4, 2, 2, 4, 2, 1, 1};
  return sizes[position_in(type_names, type, "data type")];
}

std::string_view to_string(DataType type) { return name_in(type_names, type, "data type"); }

DataType parse_data_type(std::string_view name) { return parse_in<DataType>(type_names, name, "data type"); }

}  // namespace qkiln
