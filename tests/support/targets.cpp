#include "support/targets.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "engine/engine_state.h"
#include "support/backends.h"

namespace qkiln::testing {
namespace {

bool is_tested(const NamedTarget& each) {
  const isa::Target& target = each.target;
  if (target.permutes_bytes && !isa::host_cpu().has(isa::feature::avx512_vbmi)) return false;
  const bool borrows_dot = target.dot != isa::backend_for(each.isa).target.dot;
  return !reason_to_skip(borrows_dot ? Isa::avx_vnni : each.isa);
}

}  // namespace

const std::vector<NamedTarget>& all_instruction_sets() {
  static const std::vector<NamedTarget> targets = [] {
    std::vector<NamedTarget> all;
    for (const Isa isa : jit_isas()) {
      const isa::Backend& backend = isa::backend_for(isa);
      const std::string name(backend.target.name);
      all.push_back({name, isa, backend.target_on({})});
      if (backend.may_use != 0)
        all.push_back({name + "_extended", isa, backend.target_on({.features = backend.may_use})});
    }
    NamedTarget narrow_fused{"sse41_fused", Isa::sse41, all.front().target};
    narrow_fused.target.dot = isa::Dot::fused;
    all.push_back(narrow_fused);
    return all;
  }();
  return targets;
}

const NamedTarget& target_of(Isa isa) { return *std::ranges::find(all_instruction_sets(), isa, &NamedTarget::isa); }

const std::vector<NamedTarget>& tested_instruction_sets() {
  static const std::vector<NamedTarget> targets = [] {
    std::vector<NamedTarget> tested;
    std::ranges::copy_if(all_instruction_sets(), std::back_inserter(tested), is_tested);
    return tested;
  }();
  return targets;
}

NamedTarget preferring_direct(NamedTarget target) {
  target.name += " preferring direct";
  isa::Tuning& tuning = target.target.tuning;
  tuning.cycles.move = tuning.cycles.shuffle = tuning.depthwise.sweep_cycles = tuning.cropped.start_panel_cycles = 1e6;
  return target;
}

NamedTarget avoiding_direct(NamedTarget target) {
  target.name += " avoiding direct";
  target.target.tuning.direct.list_cycles = 1e9;
  return target;
}

NamedTarget preferring_long_steps(NamedTarget target) {
  target = preferring_direct(target);
  target.name += " with long steps";
  target.target.tuning.direct.staging_cycles = 1e3;
  target.target.tuning.direct.least_steps_saved = 0;
  return target;
}

NamedTarget avoiding_long_steps(NamedTarget target) {
  target.name += " avoiding long steps";
  target.target.tuning.direct.adding_up_cycles = 1e12;
  return target;
}

const std::vector<NamedTarget>& crossed_targets() {
  static const std::vector<NamedTarget> targets = [] {
    std::vector<NamedTarget> all;
    for (const NamedTarget& plain : tested_instruction_sets()) {
      const auto add = [&](const std::string& difference) -> isa::Target& {
        return all.emplace_back(NamedTarget{plain.name + " with " + difference, plain.isa, plain.target}).target;
      };
      for (const auto& [l1, l2] : {std::pair(1 << 10, 4 << 10), std::pair(256 << 10, 8 << 20)}) {
        isa::Target& target = add(join({"caches of ", l1, " and ", l2, " bytes"}));
        target.l1_bytes = l1;
        target.l2_bytes = l2;
        target.tuning.near_bytes = target.tuning.depthwise.near_bytes = target.tuning.depthwise.far_bytes = l2;
      }
      all.push_back(avoiding_long_steps(preferring_direct(plain)));
      all.push_back(preferring_long_steps(plain));
      all.push_back(avoiding_direct(plain));
      isa::Tuning& words = add("cheap words").tuning;
      words.direct = avoiding_direct(plain).target.tuning.direct;
      words.cycles = {.word_step = 1,
                      .byte_step = 100,
                      .signed_byte_step = 100,
                      .doubled_byte_step = 100,
                      .move = 0.01,
                      .call = 0,
                      .cold_byte = 0};
      if (plain.target.dot == isa::Dot::fused) continue;
      add("cheap signs").tuning.cycles.signed_byte_step = 0.1;
      // So that wide panels also meet weights that do not suit them.
      isa::ProductTuning& wide = add("wide panels").tuning.product;
      wide.most_steps_to_widen = wide.most_steps_to_double_wide = 100;
      wide.shared_broadcast_cycles = 0.8;
    }
    return all;
  }();
  return targets;
}

const Engine& engine_for(const NamedTarget& target) {
  static std::mutex mutex;
  static std::map<std::string, Engine> engines;
  const std::scoped_lock lock(mutex);
  if (!engines.contains(target.name)) {
    engines.emplace(target.name, engine::engine_with(target.target, {.max_isa = target.isa}));
  }
  return engines.at(target.name);
}

}  // namespace qkiln::testing
