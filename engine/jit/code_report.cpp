#include "engine/jit/code_report.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <functional>
#include <string_view>
#include <system_error>

#include "base/text.h"

namespace qkiln::engine::jit {
namespace {

std::string hexadecimal(std::uint64_t number) {
  std::array<char, 16> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number, 16).ptr};
}

/// In one call, so that lines from several threads do not mix. It follows no link, since /tmp is open to all.
void write_file(const std::string& path, int mode, std::string_view bytes) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | mode, 0644);
  const bool written = file >= 0 && write(file, bytes.data(), bytes.size()) == std::ssize(bytes);
  const int error = errno;
  if (file >= 0) close(file);
  if (!written) fail(Status::system_error, {"cannot write ", path, ": ", std::generic_category().message(error)});
}

}  // namespace

void CodeReport::publish(const std::string& name, const isa::Code& code) const {
  const std::string_view bytes(reinterpret_cast<const char*>(code.instructions().data()), code.instructions().size());
  // The name leaves out most of the spec, so a hash tells kernels apart.
  const std::string full_name = join({name, "_", hexadecimal(std::hash<std::string_view>()(bytes) & UINT32_MAX)});
  if (!dump_dir.empty()) write_file(join({dump_dir, "/", full_name, ".bin"}), O_TRUNC, bytes);
  if (perf_map) {
    write_file(join({"/tmp/perf-", getpid(), ".map"}), O_APPEND,
               join({hexadecimal(reinterpret_cast<std::uintptr_t>(bytes.data())), " ", hexadecimal(bytes.size()),
                     " qkiln_", full_name, "\n"}));
  }
}

}  // namespace qkiln::engine::jit
