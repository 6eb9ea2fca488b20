#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "qkiln/engine.h"

namespace qkiln::engine {

/// `EngineOptions` with every gap filled from the environment.
struct Settings {
  explicit Settings(const EngineOptions& options);

  Isa max_isa;
  std::size_t cache_bytes;
  std::function<void(std::string_view)> log;  ///< Empty for none.
  std::string dump_dir;
  bool perf_map;
};

}  // namespace qkiln::engine
