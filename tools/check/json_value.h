#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "qkiln/types.h"

namespace qkiln::tools {

/// A value in a JSON document that knows its place, such as "rescale.mode". Every accessor checks type and range, and
/// throws an `InputError` that names the place.
class JsonValue {
 public:
  /// Refuses a key that appears twice in one object, which JSON parsers otherwise settle silently.
  static JsonValue parse(std::string_view text);

  [[nodiscard]] bool is_string() const;
  [[nodiscard]] bool is_number() const;

  [[nodiscard]] bool boolean() const;
  [[nodiscard]] std::string string() const;
  /// Also takes the strings "nan", "inf" and "-inf".
  [[nodiscard]] double real() const;
  [[nodiscard]] float real32() const;
  [[nodiscard]] std::int64_t integer(std::int64_t lowest = INT64_MIN, std::int64_t highest = INT64_MAX) const;
  [[nodiscard]] std::int32_t integer32() const;
  [[nodiscard]] Dims dims() const;

  /// Of a list.
  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] JsonValue item(std::size_t index) const;

  /// Of an object.
  [[nodiscard]] std::optional<JsonValue> find(const std::string& key) const;
  [[nodiscard]] JsonValue at(const std::string& key) const;
  /// Refuses any key but these, so that a typing slip cannot pass.
  void allow_keys(const std::vector<std::string_view>& keys) const;

  /// The same value, with places counted from here.
  [[nodiscard]] JsonValue as_root() const { return {value_, ""}; }
  [[nodiscard]] const std::string& place() const { return place_; }
  [[noreturn]] void fail(const std::string& cause) const;

 private:
  JsonValue(std::shared_ptr<const nlohmann::json> value, std::string place)
      : value_(std::move(value)), place_(std::move(place)) {}

  void require(bool holds, std::string_view wanted) const;

  std::shared_ptr<const nlohmann::json> value_;  ///< Keeps the whole document alive.
  std::string place_;
};

/// `text` as a JSON string, with its quotes.
std::string json_string(std::string_view text);

}  // namespace qkiln::tools
