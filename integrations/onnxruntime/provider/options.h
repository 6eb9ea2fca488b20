#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "qkiln/engine.h"

namespace qkiln::ort {

/// The provider's options. docs/onnxruntime.md says what each does.
struct Options {
  /// From all of a session's configuration entries. Refuses unknown options, and settings that the provider cannot
  /// serve.
  explicit Options(const std::map<std::string, std::string>& entries);

  /// Whether `leave` names this operator, with or without its domain.
  [[nodiscard]] bool leaves(const std::string& op) const;

  EngineOptions engine;
  std::set<std::string> leave;
  std::filesystem::path profile;
  bool strict = false;
  bool drop_initializers = false;
};

}  // namespace qkiln::ort
