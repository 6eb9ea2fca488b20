#include "check/json_value.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "files/input.h"

namespace qkiln::tools {
namespace {

using Json = nlohmann::json;

constexpr int max_depth = 16;
constexpr int max_containers = 1'000'000;

/// Builds the document, as the library's own parser does, within limits and without settling a repeated key.
class StrictBuilder final : public nlohmann::json_sax<Json> {
 public:
  StrictBuilder(std::string_view text, Json& root) : text_(text), next_(&root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(std::int64_t value) override { return add(value); }
  bool number_unsigned(std::uint64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& value) override { return add(std::move(value)); }
  bool start_object(std::size_t /*size*/) override { return open(Json::object()); }
  bool start_array(std::size_t /*size*/) override { return open(Json::array()); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool key(std::string& name) override {
    const Json& object = *open_.back();
    if (object.contains(name)) {
      const auto title = object.find("name");
      throw InputError(
          "the key " + in_quotes(name) + " appears twice" +
          (title != object.end() && title->is_string() ? " in " + in_quotes(title->get<std::string>()) : ""));
    }
    next_ = &(*open_.back())[name];
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) override {
    // Without the library's error code before it, and the text, of any length, that it quotes after.
    std::string cause = error.what();
    const std::size_t dash = cause.find(" - ");
    cause.erase(0, dash == std::string::npos ? cause.find("] ") + 2 : dash + 3);
    const std::string_view before = text_.substr(0, position - 1);
    throw InputError("line " + std::to_string(1 + std::ranges::count(before, '\n')) + ", column " +
                     std::to_string(before.size() - before.rfind('\n')) +
                     ": not valid JSON: " + cause.substr(0, std::min<std::size_t>(cause.find("; last read"), 120)));
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(Json container) {
    if (open_.size() == max_depth) throw InputError("nested more than " + std::to_string(max_depth) + " deep");
    if (++containers_ > max_containers)
      throw InputError("more than " + std::to_string(max_containers) + " lists and objects");
    add(std::move(container));
    open_.push_back(next_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  std::string_view text_;
  Json* next_;
  std::vector<Json*> open_;
  int containers_ = 0;
};

}  // namespace

JsonValue JsonValue::parse(std::string_view text) {
  const auto root = std::make_shared<Json>();
  StrictBuilder builder(text, *root);
  Json::sax_parse(text, &builder);
  return {root, ""};
}

bool JsonValue::is_string() const { return value_->is_string(); }

bool JsonValue::is_number() const { return value_->is_number(); }

bool JsonValue::boolean() const {
  require(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

std::string JsonValue::string() const {
  require(is_string(), "a string");
  return value_->get<std::string>();
}

double JsonValue::real() const {
  if (is_number()) return value_->get<double>();
  const std::string text = is_string() ? string() : "";
  if (text == "nan") return std::numeric_limits<double>::quiet_NaN();
  require(text == "inf" || text == "-inf", R"(a number, "nan", "inf" or "-inf")");
  return (text == "inf" ? 1 : -1) * std::numeric_limits<double>::infinity();
}

float JsonValue::real32() const {
  const double value = real();
  require(std::isinf(value) || !std::isinf(static_cast<float>(value)), "a number that fits f32");
  return static_cast<float>(value);
}

std::int64_t JsonValue::integer(std::int64_t lowest, std::int64_t highest) const {
  require(is_number(), "a whole number");
  // Programs that keep every number as a double write 3 as 3.0.
  const auto rough = value_->get<double>();
  require(rough == std::trunc(rough), "a whole number");
  const bool fits = value_->is_number_float()
                        ? std::abs(rough) <= 0x1p53
                        : !value_->is_number_unsigned() || value_->get<std::uint64_t>() <= INT64_MAX;
  const std::int64_t value = fits ? value_->get<std::int64_t>() : 0;
  if (!fits || value < lowest || value > highest) {
    fail(value_->dump() + " is not in " + std::to_string(lowest) + " to " + std::to_string(highest));
  }
  return value;
}

std::int32_t JsonValue::integer32() const { return static_cast<std::int32_t>(integer(INT32_MIN, INT32_MAX)); }

Dims JsonValue::dims() const {
  Dims values(size());
  for (std::size_t index = 0; index < values.size(); ++index) values[index] = item(index).integer();
  return values;
}

std::size_t JsonValue::size() const {
  require(value_->is_array(), "a list");
  return value_->size();
}

JsonValue JsonValue::item(std::size_t index) const {
  return {{value_, &value_->at(index)}, place_ + '[' + std::to_string(index) + ']'};
}

std::optional<JsonValue> JsonValue::find(const std::string& key) const {
  require(value_->is_object(), "an object");
  const auto found = value_->find(key);
  if (found == value_->end()) return std::nullopt;
  return JsonValue({value_, &*found}, place_.empty() ? key : place_ + '.' + key);
}

JsonValue JsonValue::at(const std::string& key) const {
  if (auto value = find(key)) return *value;
  fail("the key " + in_quotes(key) + " is missing");
}

void JsonValue::allow_keys(const std::vector<std::string_view>& keys) const {
  require(value_->is_object(), "an object");
  for (const auto& [key, value] : value_->get_ref<const Json::object_t&>()) {
    if (std::ranges::count(keys, key) > 0) continue;
    std::string known;
    for (const std::string_view name : keys) known.append(known.empty() ? "" : ", ").append(name);
    fail("unknown key " + in_quotes(key) + "; the keys here are " + known);
  }
}

void JsonValue::fail(const std::string& cause) const {
  throw InputError(place_.empty() ? cause : place_ + ": " + cause);
}

void JsonValue::require(bool holds, std::string_view wanted) const {
  if (holds) return;
  std::string found = value_->is_array() ? "a list" : "an object";
  if (value_->is_primitive()) found = is_string() ? in_quotes(string()) : value_->dump();
  fail("expected " + std::string(wanted) + ", found " + found);
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace qkiln::tools
