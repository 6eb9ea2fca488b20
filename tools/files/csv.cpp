#include "files/csv.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "files/input.h"

namespace qkiln::tools {
namespace {

constexpr std::string_view no_break_space = "\xC2\xA0";
constexpr std::string_view narrow_space = "\xE2\x80\xAF";

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_front(std::string_view& text, std::size_t count) {
  const std::string_view front = text.substr(0, count);
  text.remove_prefix(front.size());
  return front;
}

bool take_line_ending(std::string_view& text) {
  return take_prefix(text, "\r\n") || take_prefix(text, "\n") || take_prefix(text, "\r");
}

std::string_view take_digits(std::string_view& text) { return take_front(text, text.find_first_not_of("0123456789")); }

/// Takes thousands such as ",280" off the front of `text`, as long as they have the same separator.
std::string take_thousands(std::string_view& text) {
  std::string digits;
  for (const auto separator : std::array<std::string_view, 6>{",", ".", " ", "'", no_break_space, narrow_space}) {
    for (std::string_view rest = text; take_prefix(rest, separator); text = rest) {
      const std::string_view group = take_digits(rest);
      if (group.size() != 3) break;
      digits += group;
    }
    if (!digits.empty()) break;
  }
  return digits;
}

/// Writes "1.280E+03" as "1280", and leaves other text as it is.
std::string without_exponent(std::string_view text) {
  std::string_view rest = text;
  std::string plain(take_prefix(rest, "-") ? "-" : "");
  plain += take_digits(rest);
  const std::string_view fraction = take_prefix(rest, ".") || take_prefix(rest, ",") ? take_digits(rest) : "";
  if (!take_prefix(rest, "E+") && !take_prefix(rest, "e+")) return std::string(text);
  std::size_t exponent = 0;
  const auto [end, error] = std::from_chars(rest.begin(), rest.end(), exponent);
  if (error != std::errc{} || end != rest.end()) return std::string(text);
  if (exponent > fraction.size()) {
    throw InputError(in_quotes(text) + " may have been rounded to fit its cell; write plain digits");
  }
  if (fraction.find_first_not_of('0', exponent) != std::string_view::npos) return std::string(text);
  return plain.append(fraction.substr(0, exponent));
}

}  // namespace

std::optional<std::vector<std::string>> CsvReader::next() {
  if (rest_.empty()) return std::nullopt;
  line_ = next_line_;
  std::vector<std::string> cells{cell()};
  while (take_prefix(rest_, {&delimiter_, 1})) cells.push_back(cell());
  if (take_line_ending(rest_)) ++next_line_;
  return cells;
}

std::string CsvReader::cell() {
  while (take_prefix(rest_, " ")) {
  }
  std::string text = take_prefix(rest_, "\"") ? quoted_part() : "";
  const std::array ends{delimiter_, '\r', '\n'};
  text += take_front(rest_, rest_.find_first_of(ends.data(), 0, ends.size()));
  return std::string(trim(text));
}

std::string CsvReader::quoted_part() {
  const int opening_line = next_line_;
  std::string text;
  while (!rest_.empty()) {
    text += take_front(rest_, rest_.find_first_of("\"\r\n"));
    if (take_line_ending(rest_)) {
      text += ' ';
      ++next_line_;
    } else if (take_prefix(rest_, "\"\"")) {
      text += '"';
    } else if (take_prefix(rest_, "\"")) {
      return text;
    }
  }
  throw InputError("line " + std::to_string(opening_line) + ": a quote is never closed");
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = take_front(text, text.find_first_of("\r\n"));
  take_line_ending(text);
  return line;
}

std::string_view trim(std::string_view text) {
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const auto space : std::array<std::string_view, 4>{" ", "\t", no_break_space, narrow_space}) {
      take_prefix(text, space);
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::int64_t parse_whole_number(std::string_view text) {
  const std::string plain = without_exponent(trim(text));
  std::string_view rest = plain;
  const bool negative = take_prefix(rest, "-") || take_prefix(rest, "\xE2\x88\x92");
  if (!negative) take_prefix(rest, "+");
  std::string digits(take_digits(rest));
  if (rest == ",000" || rest == ".000") {
    throw InputError(in_quotes(text) + " may mean " + digits + " or " + digits + "000; write plain digits");
  }
  if (!digits.empty() && digits.size() <= 3 && digits.front() != '0') digits += take_thousands(rest);
  if (take_prefix(rest, ".") || take_prefix(rest, ",")) take_front(rest, rest.find_first_not_of('0'));

  std::int64_t value = 0;
  const std::errc error = std::from_chars(digits.data(), digits.data() + digits.size(), value).ec;
  if (error == std::errc::result_out_of_range) throw InputError(in_quotes(text) + " is too large");
  if (error != std::errc{} || !rest.empty()) throw InputError(in_quotes(text) + " is not a whole number");
  return negative ? -value : value;
}

std::string csv_cell(std::string_view text) {
  if (text.find_first_of(",\"\r\n") == std::string_view::npos) return std::string(text);
  std::string cell = "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

}  // namespace qkiln::tools
