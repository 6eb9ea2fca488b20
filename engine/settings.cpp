#include "engine/settings.h"

#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>

#include "base/text.h"

namespace qkiln::engine {
namespace {

/// Empty if unset, and in a set-user-ID program, where the environment must not choose files to write.
std::string_view variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

bool flag(const char* name) {
  const std::string_view value = variable(name);
  return !value.empty() && value != "0" && value != "off" && value != "false";
}

Isa isa_from_environment() {
  const std::string_view value = variable("QKILN_ISA");
  try {
    return parse_isa(value.empty() ? "auto" : value);
  } catch (const Error& error) {
    fail(error.status(), {"QKILN_ISA: ", error.what()});
  }
}

std::size_t cache_bytes_from_environment() {
  const std::string_view value = variable("QKILN_CACHE_BYTES");
  std::size_t bytes = std::size_t{16} << 20;
  if (value.empty()) return bytes;
  const auto [end, error] = std::from_chars(value.begin(), value.end(), bytes);
  require(error == std::errc() && end == value.end(),
          {"QKILN_CACHE_BYTES: \"", value, "\" is not a whole number of bytes"});
  return bytes;
}

void print_line(std::string_view line) {
  std::fprintf(stderr, "qkiln: %.*s\n", static_cast<int>(line.size()), line.data());
}

}  // namespace

Settings::Settings(const EngineOptions& options)
    : max_isa(options.max_isa ? parse_isa(to_string(*options.max_isa)) : isa_from_environment()),
      cache_bytes(options.cache_bytes ? *options.cache_bytes : cache_bytes_from_environment()),
      log(!options.log && flag("QKILN_VERBOSE") ? print_line : options.log),
      dump_dir(options.dump_dir.value_or(std::string(variable("QKILN_DUMP_DIR")))),
      perf_map(options.perf_map.value_or(flag("QKILN_PERF_MAP"))) {
  require(dump_dir.empty() || access((dump_dir + "/.").c_str(), W_OK) == 0,
          {options.dump_dir ? "dump_dir" : "QKILN_DUMP_DIR", ": \"", dump_dir, "\" is not a writable folder"});
}

}  // namespace qkiln::engine
