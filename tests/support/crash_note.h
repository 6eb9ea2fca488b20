#pragma once

#include <string>

namespace qkiln::testing {

/// While one lives, a fault on this thread prints its text. A guard page kills the program before an assertion could
/// name the problem.
class CrashNote {
 public:
  explicit CrashNote(std::string text);
  CrashNote(const CrashNote&) = delete;
  CrashNote& operator=(const CrashNote&) = delete;
  ~CrashNote();

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string text_;
  const std::string* outer_;
};

}  // namespace qkiln::testing
