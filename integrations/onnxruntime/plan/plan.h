#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "plan/call.h"
#include "plan/profile.h"
#include "plan/step.h"
#include "plan/view.h"

namespace qkiln::ort {

struct Sizes {
  Dims list;
  bool is_scalar = false;
};

/// A program, laid out for inputs of one set of shapes and sizes. One caller uses it at a time.
struct Plan {
  /// The first storages are the inputs.
  struct Storage {
    std::size_t bytes = 0;
    std::optional<std::size_t> arena_offset{};  ///< For an intermediate tensor.
    const void* data = nullptr;                 ///< Fixed for a constant; otherwise set by each run.
  };

  struct Entry {
    std::unique_ptr<Step> step;
    std::vector<Operand> operands;
    const Origin* origin;
  };

  /// Where an operand lies whose address each run sets. All of them form one list, since a network's tensors push
  /// whatever is scattered out of the cache.
  struct Binding {
    std::size_t entry = 0;
    std::size_t operand = 0;
    StorageId storage = 0;
    std::size_t offset = 0;  ///< In bytes.
  };

  std::vector<std::size_t> inputs;  ///< The index of each among the call's.
  std::vector<std::variant<View, Sizes>> outputs;
  std::vector<Storage> storages;
  std::vector<Entry> entries;
  std::vector<Binding> bindings;  ///< In the order of the entries.
  std::size_t arena_bytes = 0;
  std::size_t scratch_bytes = 0;  ///< The most that a step has asked for.

  /// The step finds the views, in this order, in its context.
  void add(std::unique_ptr<Step> step, std::span<const std::optional<View>> views, const Origin* origin);
  /// The profile may be null.
  void run(Call& call, Profile* profile);
  /// Gives each intermediate tensor the lowest place in the arena that is free while it lives. Few addresses then
  /// serve the whole network, and stay in cache.
  void place_intermediates();
};

}  // namespace qkiln::ort
