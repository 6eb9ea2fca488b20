#include "check/case_file.h"

#include "check/case_reader.h"

namespace qkiln::tools {
namespace {

constexpr std::size_t max_json_bytes = 64 * mebibyte;

JsonValue read_case_list(const std::string& path) {
  return at_place(path, [&] {
    JsonValue cases = JsonValue::parse(to_utf8(read_file(path, max_json_bytes)));
    at_place("top level", [&] { return cases.size(); });
    return cases;
  });
}

}  // namespace

CaseFile::CaseFile(std::string path) : path_(std::move(path)), cases_(read_case_list(path_)) {}

Case CaseFile::load(std::size_t index) const {
  const JsonValue object = cases_.item(index).as_root();
  std::string place = path_ + ": case " + std::to_string(index + 1);
  const auto name = at_place(place, [&] { return object.find("name"); });
  if (name && name->is_string()) place += ' ' + in_quotes(name->string());
  return at_place(place, [&] { return CaseReader(object, std::filesystem::path(path_).parent_path()).read(); });
}

}  // namespace qkiln::tools
