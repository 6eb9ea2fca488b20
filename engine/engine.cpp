#include "qkiln/engine.h"

#include "base/boundary.h"
#include "engine/engine_state.h"
#include "engine/fork_guard.h"
#include "engine/jit/factory.h"
#include "engine/portable/factory.h"
#include "isa/code.h"

namespace qkiln {
namespace {

std::unique_ptr<engine::KernelFactory> make_factory(Isa isa, const engine::Settings& settings) {
  const isa::Backend& backend = isa::backend_for(isa);
  if (backend.generates_code()) return engine::jit::make_factory(backend.target_on(isa::host_cpu()), settings);
  return std::make_unique<engine::portable::Factory>(settings.cache_bytes);
}

}  // namespace

using detail::Access;

std::string_view version() { return QKILN_VERSION_STRING; }

Engine::State::State(const EngineOptions& options)
    : settings(options),
      // A sandbox may end the process that asks for executable memory, and `portable` is how to avoid that.
      selection(engine::select_backend(isa::host_cpu(), settings.max_isa,
                                       settings.max_isa == Isa::portable ? "" : isa::executable_memory_denial())),
      factory(make_factory(selection.isa, settings)) {}

void Engine::State::log(const std::string& problem, const std::string& kernel, const engine::PlanReport& report,
                        std::chrono::nanoseconds time) const {
  std::string line = join({problem, " | ", kernel, " | "});
  if (report.cache_hits + report.cache_misses > 0) line += report.cache_misses > 0 ? "miss, " : "hit, ";
  line += join({std::chrono::ceil<std::chrono::microseconds>(time).count(), " us"});
  if (selection.isa == Isa::portable) line += join({" | declined generated code: ", selection.reason});
  for (const std::string& reason : report.declined) line += join({" | declined ", reason});
  settings.log(line);
}

Engine::Engine(const EngineOptions& options)
    : state_(at_boundary([&] {
        const engine::ForkGuard guard;
        return std::make_shared<const State>(options);
      })) {}

const Engine& Engine::default_engine() {
  const engine::ForkGuard guard;
  // Never destroyed: other threads and static destructors may still plan while the program exits.
  static const Engine* const engine = at_boundary([] { return std::make_unique<Engine>(); }).release();
  return *engine;
}

Engine engine::engine_with(const isa::Target& target, const EngineOptions& options) {
  Engine result(options);
  Access::rebuild(result, [&](auto& state) { state.factory = jit::make_factory(target, state.settings); }, options);
  return result;
}

Engine engine::without_generated_code(const Engine& engine) {
  return Engine(
      {.max_isa = Isa::portable, .cache_bytes = 0, .log = Access::state(engine).settings.log, .dump_dir = ""});
}

Isa Engine::isa() const { return Access::state(*this).selection.isa; }
const std::string& Engine::isa_reason() const { return Access::state(*this).selection.reason; }
const std::vector<Isa>& Engine::available_isas() const { return Access::state(*this).selection.available; }
// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it was released as a method.
const std::string& Engine::cpu_name() const { return isa::host_cpu().name; }
CacheStats Engine::cache_stats() const { return Access::state(*this).factory->cache_stats(); }

}  // namespace qkiln
