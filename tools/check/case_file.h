#pragma once

#include <cstddef>
#include <string>

#include "check/case.h"
#include "check/json_value.h"

namespace qkiln::tools {

/// A .json file of cases, as docs/formats.md describes it. A case's tensors are read only when it is asked for.
/// Errors name the file, the case and the key.
class CaseFile {
 public:
  explicit CaseFile(std::string path);

  [[nodiscard]] std::size_t size() const { return cases_.size(); }
  [[nodiscard]] Case load(std::size_t index) const;

 private:
  std::string path_;
  JsonValue cases_;
};

}  // namespace qkiln::tools
