#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "support/random.h"

namespace qkiln::testing {

/// A problem that a property test made up, and the check that it must pass.
struct Trial {
  std::string description;
  std::function<::testing::AssertionResult()> check;
};

/// Checks `QKILN_TEST_CASES` trials, or else `default_count`, made from the seed in `QKILN_TEST_SEED`. RapidCheck
/// shrinks a failure by lowering the choices, so `make_trial` should list its simplest options first.
::testing::AssertionResult holds_for_all(int default_count, const std::function<Trial(Chooser&)>& make_trial);

}  // namespace qkiln::testing
