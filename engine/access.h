#pragma once

#include <memory>

#include "base/text.h"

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

  /// Gives an object a new state, after `change` has seen it.
  template <class Object, class Change, class... Arguments>
  static void rebuild(Object& object, const Change& change, const Arguments&... arguments) {
    auto state = std::make_shared<typename Object::State>(arguments...);
    change(*state);
    object.state_ = std::move(state);
  }

  template <class Pointer>
  static auto& checked(const Pointer& state) {
    require(state != nullptr, {"the object is empty, or has been moved from"});
    return *state;
  }
};

}  // namespace qkiln::detail
