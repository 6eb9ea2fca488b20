#pragma once

#include <string>

namespace qkiln::tools {

/// A .npy file with this header and data.
inline std::string npy_bytes(const std::string& header, const std::string& data, char version = 1) {
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size() + 1);
  return std::string("\x93NUMPY") + version + '\0' + length + header + '\n' + data;
}

}  // namespace qkiln::tools
