#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <variant>

#include "qkiln/error.h"
#include "qkiln/types.h"

namespace qkiln {

/// A word or a number in a message. It owns and reads nothing, so a check that passes costs next to nothing.
class TextPiece {
 public:
  TextPiece(const char* words) : value_(words) {}
  TextPiece(std::string_view words) : value_(words) {}
  TextPiece(const std::string& words) : value_(std::string_view(words)) {}
  template <std::signed_integral Number>
  TextPiece(Number number) : value_(std::int64_t{number}) {}
  template <std::unsigned_integral Number>
  TextPiece(Number number) : value_(std::uint64_t{number}) {}
  TextPiece(float number) : value_(number) {}
  TextPiece(DataType type) : value_(type) {}
  TextPiece(const Dims& dims) : value_(&dims) {}

  void append_to(std::string& out) const;

 private:
  std::variant<const char*, std::string_view, std::int64_t, std::uint64_t, float, DataType, const Dims*> value_;
};

using Text = std::initializer_list<TextPiece>;

[[nodiscard]] std::string join(Text pieces);

[[noreturn]] void fail(Status status, Text message);
/// Needs no memory for the message.
[[noreturn]] void fail_for_lack_of_memory();

/// Refuses the caller's argument unless the condition holds.
inline void require(bool condition, Text message) {
  if (!condition) fail(Status::invalid_argument, message);
}

/// Reports a fault in qkiln itself unless the condition holds.
inline void ensure(bool condition, const char* expectation) {
  if (!condition) fail(Status::internal, {"internal error: expected ", expectation});
}

}  // namespace qkiln
