#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace qkiln::tools {

/// Reads the records of RFC 4180, with any delimiter and any line ending. Cells come without surrounding spaces.
class CsvReader {
 public:
  CsvReader(std::string_view text, char delimiter, int first_line = 1)
      : rest_(text), delimiter_(delimiter), next_line_(first_line) {}

  /// The next record, or nothing at the end. Throws if a quote is never closed.
  std::optional<std::vector<std::string>> next();

  /// The line on which the last record began.
  [[nodiscard]] int line() const { return line_; }

 private:
  std::string cell();
  std::string quoted_part();

  std::string_view rest_;
  char delimiter_;
  int next_line_;
  int line_ = 0;
};

/// Takes a line off the front of `text`, with its LF, CRLF or CR, and returns it without.
std::string_view take_line(std::string_view& text);

/// Without white space at either end, no-break spaces included.
std::string_view trim(std::string_view text);

/// Reads a whole number as a spreadsheet may show it: "1280", "1280.00", "1,280", "1 280" or "1.280E+03".
std::int64_t parse_whole_number(std::string_view text);

/// Quotes a cell for output, if it needs that.
std::string csv_cell(std::string_view text);

}  // namespace qkiln::tools
