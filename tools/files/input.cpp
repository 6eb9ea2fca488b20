#include "files/input.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace qkiln::tools {
namespace {

void append_utf8(std::string& text, char32_t code) {
  constexpr std::array<char32_t, 4> lead_bits{0x00, 0xC0, 0xE0, 0xF0};
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(lead_bits[trailing] | code >> (6 * trailing));
  for (int left = trailing - 1; left >= 0; --left) text += static_cast<char>(0x80 | (code >> (6 * left) & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) throw InputError("the UTF-16 text ends in the middle of a character");
  const auto unit_at = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + !big_endian]) << 8 |
           static_cast<unsigned char>(bytes[at + big_endian]);
  };
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    char32_t code = unit_at(at);
    if ((code & 0xFC00) == 0xD800 && at + 2 < bytes.size() && (unit_at(at + 2) & 0xFC00) == 0xDC00) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit_at(at) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

std::string read_file(const std::string& path, std::size_t max_bytes) {
  const auto refuse_size = [&](std::uintmax_t size) {
    if (size > max_bytes) throw InputError("larger than the limit of " + std::to_string(max_bytes / mebibyte) + " MiB");
  };
  std::error_code no_size;  // As for a pipe, which the loop below bounds.
  if (const auto size = std::filesystem::file_size(path, no_size); !no_size) refuse_size(size);

  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 65536> chunk{};
  while (file) {
    file.read(chunk.data(), chunk.size());
    bytes.append(chunk.data(), file.gcount());
    refuse_size(bytes.size());
  }
  if (!file.eof()) throw InputError("cannot be read: " + std::generic_category().message(errno));
  return bytes;
}

std::string to_utf8(std::string_view bytes) {
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
    text = from_utf16(bytes.substr(2), bytes.front() == '\xFE');
  } else {
    text = bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }
  if (const auto zero = std::ranges::find(text, '\0'); zero != text.end()) {
    throw InputError("line " + std::to_string(1 + std::count(text.begin(), zero, '\n')) +
                     ": a zero byte, so this is not a text file; save it as UTF-8 text");
  }
  return text;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 60;
  std::string shown(text.substr(0, longest));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return '"' + shown + (text.size() > longest ? "...\"" : "\"");
}

}  // namespace qkiln::tools
