#include "base/text.h"

#include <array>
#include <charconv>
#include <new>

namespace qkiln {
namespace {

void append(std::string& out, std::string_view words) { out += words; }
void append(std::string& out, DataType type) { out += to_string(type); }

template <class Number>
  requires std::is_arithmetic_v<Number>
void append(std::string& out, Number number) {
  std::array<char, 32> digits{};
  out.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr);
}

void append(std::string& out, const Dims* dims) {
  for (std::size_t axis = 0; axis < dims->size(); ++axis) {
    if (axis > 0) out += 'x';
    append(out, (*dims)[axis]);
  }
}

/// Copies share its text. Never destroyed, since other threads may still fail while the program exits.
const Error& lack_of_memory() {
  static const Error* const error = new Error(Status::out_of_memory, "out of memory");
  return *error;
}

// NOLINTNEXTLINE(cert-err58-cpp): made as the program starts, while there is memory.
[[maybe_unused]] const Error& made_early = lack_of_memory();

}  // namespace

void TextPiece::append_to(std::string& out) const {
  std::visit([&](auto value) { append(out, value); }, value_);
}

std::string join(Text pieces) try {
  std::string out;
  for (const TextPiece& piece : pieces) piece.append_to(out);
  return out;
} catch (const std::bad_alloc&) {
  fail_for_lack_of_memory();
}

void fail(Status status, Text message) try { throw Error(status, join(message)); } catch (const std::bad_alloc&) {
  fail_for_lack_of_memory();
}

void fail_for_lack_of_memory() { throw Error(lack_of_memory()); }

}  // namespace qkiln
