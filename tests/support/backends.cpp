#include "support/backends.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <sstream>
#include <stdexcept>

namespace qkiln::testing {
namespace {

bool contains(const std::vector<Isa>& isas, Isa isa) { return std::ranges::find(isas, isa) != isas.end(); }

bool is_available(Isa isa) { return contains(engine_for(Isa::portable).available_isas(), isa); }

std::vector<Isa> choose_isas() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): tests change the environment only while no other thread runs.
  const char* variable = std::getenv("QKILN_TEST_ISAS");
  std::istringstream list(variable == nullptr ? "" : variable);
  std::vector<Isa> named;
  for (std::string name; std::getline(list, name, ',');) {
    named.push_back(parse_isa(name));
    if (!is_available(named.back())) throw std::runtime_error("QKILN_TEST_ISAS: this processor cannot run " + name);
  }
  std::vector<Isa> chosen;
  for (const Isa isa : jit_isas()) {
    if (named.empty() ? is_available(isa) : contains(named, isa)) chosen.push_back(isa);
  }
  return chosen;
}

}  // namespace

std::span<const Isa> jit_isas() { return all_isas().subspan(1); }

const std::vector<Isa>& tested_isas() {
  static const std::vector<Isa> isas = choose_isas();
  return isas;
}

const std::vector<Isa>& portable_and_tested_isas() {
  static const std::vector<Isa> isas = [] {
    std::vector<Isa> all = tested_isas();
    all.insert(all.begin(), Isa::portable);
    return all;
  }();
  return isas;
}

const Engine& engine_for(Isa isa) {
  static std::mutex mutex;
  static std::map<Isa, Engine> engines;
  const std::scoped_lock lock(mutex);
  const Engine& engine = engines.try_emplace(isa, EngineOptions{.max_isa = isa}).first->second;
  if (engine.isa() != isa) throw std::runtime_error(std::string(to_string(isa)) + ": " + engine.isa_reason());
  return engine;
}

std::optional<std::string> reason_to_skip(Isa isa) {
  if (contains(tested_isas(), isa)) return std::nullopt;
  return is_available(isa) ? "it is not in QKILN_TEST_ISAS" : "this processor cannot run it";
}

std::string backend_report() {
  std::string report;
  for (const Isa isa : jit_isas()) {
    const std::optional<std::string> reason = reason_to_skip(isa);
    report += "backend " + std::string(to_string(isa)) + (reason ? ": SKIPPED, as " + *reason : ": tested") + "\n";
  }
  return report;
}

}  // namespace qkiln::testing
