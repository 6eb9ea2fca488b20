#pragma once

#include "isa/base/text.h"

namespace qkiln::detail {

/// Opens the public classes to each other.
struct Access {
  template <class Object>
  static const auto& pointer(const Object& object) {
    return object.state_;
  }

  template <class Object>
  static auto& state(const Object& object) {
    return checked(object.state_);
  }

  template <class Pointer>
  static auto& checked(const Pointer& state) {
    require(state != nullptr, {"the object is empty, or has been moved from"});
    return *state;
  }
};

}  // namespace qkiln::detail
