#include "base/text.h"

#include <array>
#include <charconv>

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

}  // namespace

void TextPiece::append_to(std::string& out) const {
  std::visit([&](auto value) { append(out, value); }, value_);
}

std::string join(Text pieces) {
  std::string out;
  for (const TextPiece& piece : pieces) piece.append_to(out);
  return out;
}

void fail(Status status, Text message) { throw Error(status, join(message)); }

}  // namespace qkiln
