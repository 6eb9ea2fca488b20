#include "provider/options.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <sstream>
#include <string_view>

#include "match/match.h"
#include "qkiln/error.h"

namespace qkiln::ort {
namespace {

[[noreturn]] void refuse(const std::string& reason) { throw Error(Status::invalid_argument, reason); }

bool read_flag(const std::string& text) {
  // Python's binding writes True and False as they are printed.
  if (text == "1" || text == "true" || text == "True") return true;
  if (text == "0" || text == "false" || text == "False") return false;
  refuse('"' + text + "\" is neither 0 nor 1");
}

std::size_t read_bytes(const std::string& text) {
  std::size_t bytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bytes);
  if (error != std::errc() || *end != '\0') refuse('"' + text + "\" is not a whole number of bytes");
  return bytes;
}

std::set<std::string> read_operators(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::set<std::string> names{std::istream_iterator<std::string>(words), {}};
  for (const std::string& op : names) {
    if (!can_take(op) && !can_take("com.microsoft." + op)) refuse("qkiln takes no operator named \"" + op + '"');
  }
  return names;
}

void set_option(Options& options, const std::string& name, const std::string& value) {
  if (name == "max_isa") {
    options.engine.max_isa = parse_isa(value);
  } else if (name == "cache_bytes") {
    options.engine.cache_bytes = read_bytes(value);
  } else if (name == "leave") {
    options.leave = read_operators(value);
  } else if (name == "profile") {
    options.profile = value;
  } else if (name == "strict") {
    options.strict = read_flag(value);
  } else if (name == "drop_initializers") {
    options.drop_initializers = read_flag(value);
  } else {
    refuse("there is no such option; there are max_isa, cache_bytes, leave, profile, strict and drop_initializers");
  }
}

}  // namespace

Options::Options(const std::map<std::string, std::string>& entries) {
  constexpr std::string_view prefix = "ep.qkilnexecutionprovider.";
  for (const auto& [key, value] : entries) {
    if (key == "ep.context_enable" && value == "1") {
      refuse(
          "qkiln does not support ep.context_enable or ModelCompiler: it generates its code as the model runs, for "
          "the processor at hand, and has nothing to save. Ship the model as it is");
    }
    if (!key.starts_with(prefix)) continue;
    const std::string name = key.substr(prefix.size());
    try {
      set_option(*this, name, value);
    } catch (const Error& error) {
      refuse("qkiln's option " + name + ": " + error.what());
    }
  }
}

bool Options::leaves(const std::string& op) const {
  return leave.contains(op) || leave.contains(op.substr(op.rfind('.') + 1));
}

}  // namespace qkiln::ort
