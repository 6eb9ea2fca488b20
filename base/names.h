#pragma once

// Conversions for enumerations whose names are listed in the order of their values.

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "base/text.h"

namespace qkiln {

using Names = std::span<const std::string_view>;

inline std::string listed(Names names) {
  std::string list;
  for (const std::string_view name : names) list = join({list, list.empty() ? "" : ", ", name});
  return list;
}

/// Refuses a number that was cast to the enumeration but is none of its values.
template <class Enum>
std::size_t position_in(Names names, Enum value, const char* what) {
  const auto position = static_cast<std::size_t>(value);
  if (position >= names.size()) {
    fail(Status::invalid_argument, {what, " ", static_cast<int>(value), " is not one of ", listed(names)});
  }
  return position;
}

template <class Enum>
std::string_view name_in(Names names, Enum value, const char* what) {
  return names[position_in(names, value, what)];
}

template <class Enum>
Enum parse_in(Names names, std::string_view name, const char* what) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail(Status::invalid_argument, {what, " \"", name, "\" is not one of ", listed(names)});
  return static_cast<Enum>(found - names.begin());
}

}  // namespace qkiln
