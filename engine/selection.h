#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "isa/cpu.h"
#include "qkiln/engine.h"

namespace qkiln::engine {

struct Selection {
  Isa isa = Isa::portable;
  std::string reason{};
  std::vector<Isa> available{};
};

/// The best backend at or below `limit`. `denial` says why there is no executable memory, if there is none.
[[nodiscard]] Selection select_backend(const isa::Cpu& cpu, Isa limit, std::string_view denial);

}  // namespace qkiln::engine
