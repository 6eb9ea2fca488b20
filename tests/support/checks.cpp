#include "support/checks.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <sstream>

#include "base/text.h"
#include "support/backends.h"
#include "support/crash_note.h"
#include "support/targets.h"

namespace qkiln::testing {
namespace {

std::uint32_t bits_at(ConstBuffer buffer, std::size_t index, std::size_t element_bytes) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, static_cast<const std::uint8_t*>(buffer.data) + (index * element_bytes), element_bytes);
  return bits;
}

::testing::AssertionResult check_on(const Engine& engine, const std::string& description, const EngineCheck& check) {
  const CrashNote note(description);
  try {
    ::testing::AssertionResult result = check(engine);
    return result ? result : result << "\n  in " << note.text();
  } catch (const std::exception& error) {
    return ::testing::AssertionFailure() << error.what() << "\n  in " << note.text();
  }
}

}  // namespace

::testing::AssertionResult same_elements(ConstBuffer actual, ConstBuffer expected, DataType type) {
  if (actual.bytes != expected.bytes) {
    return ::testing::AssertionFailure() << actual.bytes << " bytes in place of " << expected.bytes;
  }
  if (actual.bytes == 0 || std::memcmp(actual.data, expected.data, actual.bytes) == 0) {
    return ::testing::AssertionSuccess();
  }
  const auto element_bytes = static_cast<std::size_t>(size_of(type));
  const std::size_t count = actual.bytes / element_bytes;
  std::ostringstream text;
  std::size_t differing = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint32_t got = bits_at(actual, i, element_bytes);
    const std::uint32_t wanted = bits_at(expected, i, element_bytes);
    if (got != wanted && differing++ == 0) {
      text << to_string(type) << " element " << i << " is 0x" << std::hex << got << " in place of 0x" << wanted;
    }
  }
  return ::testing::AssertionFailure() << text.str() << " (" << differing << " of " << count << " differ)";
}

::testing::AssertionResult is_refused(const std::function<void()>& call, std::string_view words, Status status) {
  try {
    call();
  } catch (const Error& error) {
    if (error.status() == status && std::string_view(error.what()).find(words) != std::string_view::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "wanted status " << static_cast<int>(status) << " and \"" << words
                                         << "\", got " << static_cast<int>(error.status()) << ": " << error.what();
  }
  return ::testing::AssertionFailure() << "not refused; wanted an error about \"" << words << '"';
}

::testing::AssertionResult check_each_isa(std::span<const Isa> isas, const std::string& problem,
                                          const EngineCheck& check) {
  for (const Isa isa : isas) {
    if (auto result = check_on(engine_for(isa), join({to_string(isa), ": ", problem}), check); !result) return result;
  }
  if (crossed_targets().empty() || std::ranges::count(isas, Isa::portable) == std::ssize(isas)) {
    return ::testing::AssertionSuccess();
  }
  const NamedTarget& target = crossed_targets()[std::hash<std::string>()(problem) % crossed_targets().size()];
  return check_on(engine_for(target), target.name + ": " + problem, check);
}

::testing::AssertionResult check_each_target(const std::string& problem, const EngineCheck& check) {
  for (const NamedTarget& target : crossed_targets()) {
    if (auto result = check_on(engine_for(target), target.name + ": " + problem, check); !result) return result;
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult check_kernel(const Engine& engine, const std::string& kernel_name,
                                        std::span<const Placement> placements,
                                        const std::function<::testing::AssertionResult(Placement)>& check) {
  if (!kernel_name.starts_with(std::string(to_string(engine.isa())) + ":")) {
    return ::testing::AssertionFailure() << "fell back to " << kernel_name;
  }
  for (const Placement placement : placements) {
    ::testing::AssertionResult result = check(placement);
    if (!result) return result << ", from " << kernel_name << " with buffers " << to_string(placement);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace qkiln::testing
