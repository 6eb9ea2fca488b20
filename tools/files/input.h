#pragma once

#include <cstddef>
#include <new>
#include <stdexcept>
#include <string>
#include <string_view>

namespace qkiln::tools {

/// A fault in what the user gave us. The message runs from the outermost place to the cause: "a.csv: line 3: ...".
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Calls `body`, and puts `place` before the message of any error in it, be it ours or the library's.
template <class Body>
auto at_place(const std::string& place, const Body& body) {
  try {
    return body();
  } catch (const std::runtime_error& error) {
    throw InputError(place + ": " + error.what());
  } catch (const std::bad_alloc&) {
    throw InputError(place + ": out of memory");
  }
}

inline constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// Reads a whole file or pipe. Errors give the cause and leave the path to the caller.
std::string read_file(const std::string& path, std::size_t max_bytes);

/// Drops a byte-order mark, and converts text that it marks as UTF-16. Refuses binary data.
std::string to_utf8(std::string_view bytes);

/// Quotes a piece of a file for a message: shortened, and without control characters.
std::string in_quotes(std::string_view text);

}  // namespace qkiln::tools
