#include "support/property.h"

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <cstdlib>
#include <iostream>
#include <sstream>

namespace qkiln::testing {

// NOLINTNEXTLINE(misc-use-internal-linkage): RapidCheck finds it by argument-dependent lookup.
std::ostream& operator<<(std::ostream& stream, const Trial& trial) { return stream << trial.description; }

namespace {

class ShrinkingChooser final : public Chooser {
 public:
  std::int64_t between(std::int64_t lowest, std::int64_t highest) override {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(lowest, highest + 1));
  }
};

std::uint64_t number_from_environment(const char* name, std::uint64_t otherwise) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): tests change the environment only while no other thread runs.
  const char* text = std::getenv(name);
  if (text == nullptr || *text == '\0') return otherwise;
  std::istringstream stream(text);
  std::int64_t number = 0;
  if (!(stream >> number) || !stream.eof() || number < 1) {
    throw std::invalid_argument(std::string(name) + " is not a positive number: " + text);
  }
  return number;
}

}  // namespace

::testing::AssertionResult holds_for_all(int default_count, const std::function<Trial(Chooser&)>& make_trial) {
  rc::detail::TestParams parameters;
  parameters.seed = number_from_environment("QKILN_TEST_SEED", 1);
  parameters.maxSuccess = static_cast<int>(number_from_environment("QKILN_TEST_CASES", default_count));
  std::cout << "QKILN_TEST_SEED=" << parameters.seed << " QKILN_TEST_CASES=" << parameters.maxSuccess << '\n'
            << std::flush;

  const auto property = [&] {
    const Trial trial = *rc::gen::exec([&] {
      ShrinkingChooser choose;
      return make_trial(choose);
    });
    const ::testing::AssertionResult outcome = trial.check();
    if (!outcome) RC_FAIL(outcome.message());
  };
  // The simpler entries read a configuration of their own, and print its seed in place of ours.
  rc::detail::TestListenerAdapter silence;
  const rc::detail::TestResult result =
      rc::detail::checkProperty(rc::detail::toProperty(property), {}, parameters, silence, {});
  if (result.is<rc::detail::SuccessResult>()) return ::testing::AssertionSuccess();
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  return ::testing::AssertionFailure() << "QKILN_TEST_SEED=" << parameters.seed << ": " << report.str();
}

}  // namespace qkiln::testing
