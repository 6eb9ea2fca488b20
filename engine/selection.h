#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "isa/backends.h"

namespace qkiln::engine {

struct Selection {
  Isa isa = Isa::portable;
  std::string reason{};
  std::vector<Isa> available{};
};

/// The best backend that `limit` allows. `denial` says why there is no executable memory, if there is none.
[[nodiscard]] Selection select_backend(const isa::Cpu& cpu, Isa limit, std::string_view denial);

}  // namespace qkiln::engine
