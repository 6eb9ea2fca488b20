#pragma once

#include <stdexcept>
#include <string>

namespace qkiln {

/// Why a call failed.
enum class Status {
  invalid_argument = 1,  ///< The request makes no sense; the message names the argument.
  unsupported = 2,       ///< The request is legal but beyond a documented limit.
  out_of_memory = 3,
  system_error = 4,  ///< The operating system refused something, such as executable memory. A retry may work.
  internal = 5,      ///< A fault in qkiln.
};

/// The only exception that qkiln throws. A call that throws has written nothing and changed nothing.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}

  [[nodiscard]] Status status() const noexcept { return status_; }

 private:
  Status status_;
};

}  // namespace qkiln
