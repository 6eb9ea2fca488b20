#include "files/input.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <memory>
#include <system_error>

namespace qkiln::tools {
namespace {

/// The byte-order mark gives the order, and is dropped.
std::string from_utf16(std::string bytes) {
  const std::unique_ptr<void, int (*)(iconv_t)> converter(iconv_open("UTF-8", "UTF-16"), iconv_close);
  std::string text(2 * bytes.size(), '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t unread = bytes.size();
  std::size_t room = text.size();
  if (iconv(converter.get(), &in, &unread, &out, &room) != 0) {
    throw InputError("byte " + std::to_string(bytes.size() - unread) + ": the UTF-16 text has a broken character");
  }
  return text.erase(text.size() - room);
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
    text = from_utf16(std::string(bytes));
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
