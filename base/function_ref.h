#pragma once

#include <concepts>
#include <type_traits>

namespace qkiln {

template <class Signature>
class FunctionRef;

/// A parameter that takes a lambda without owning it, as `std::function_ref` does from C++26 on. Generators pass
/// hundreds of them, and for each `std::function` would add a type's name and code to copy it.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  /// Refers to nothing, and must not be called.
  FunctionRef() = default;

  template <class Callable>
    requires(!std::same_as<Callable, FunctionRef> && std::is_invocable_r_v<Result, const Callable&, Arguments...>)
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* own, Arguments... arguments) -> Result {
          return static_cast<Result>((*static_cast<const Callable*>(own))(arguments...));
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, arguments...); }
  explicit operator bool() const { return call_ != nullptr; }

 private:
  const void* callable_ = nullptr;
  Result (*call_)(const void*, Arguments...) = nullptr;
};

}  // namespace qkiln
