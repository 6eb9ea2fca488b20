#pragma once

#include <cstdint>

#include "check/case.h"

namespace qkiln::tools {

/// A small, legal, random problem of any operation, with the output of `oracle` as its expectation.
/// It depends on the seed alone, and its name gives the seed and the shape.
Case sweep_case(std::uint64_t seed, const Engine& oracle);

}  // namespace qkiln::tools
