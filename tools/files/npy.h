#pragma once

#include <string>
#include <string_view>

#include "files/tensor.h"

namespace qkiln::tools {

/// Reads NumPy's format, versions 1 to 3, in either byte order and either axis order.
/// uint16 comes back as f16; the caller knows whether those bits are bf16 instead.
Tensor parse_npy(std::string_view bytes);

/// The same from a file, which errors name.
Tensor read_npy(const std::string& path);

}  // namespace qkiln::tools
