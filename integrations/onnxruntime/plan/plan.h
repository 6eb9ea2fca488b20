#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "plan/step.h"
#include "plan/view.h"
#include "qkiln/executor.h"

namespace qkiln::ort {

/// The tensors and threads of one call into a partition.
class Call : public Executor {
 public:
  [[nodiscard]] virtual std::span<const std::int64_t> input_dims(std::size_t index) const = 0;
  [[nodiscard]] virtual const void* input(std::size_t index) const = 0;
  /// Makes the output, row-major.
  [[nodiscard]] virtual void* output(std::size_t index, const Dims& dims) = 0;
};

/// A program, laid out for inputs of one set of shapes. One caller uses it at a time.
struct Plan {
  /// The first storages are the inputs.
  struct Storage {
    std::size_t bytes = 0;
    std::optional<std::size_t> arena_offset{};  ///< For an intermediate tensor.
    const void* data = nullptr;                 ///< Fixed for a constant; otherwise set by each run.
  };

  struct Entry {
    std::unique_ptr<Step> step;
    std::vector<std::optional<View>> views;
    std::vector<Operand> operands;  ///< The views, with addresses that each run sets.
  };

  std::vector<Dims> input_dims;
  std::vector<View> outputs;
  std::vector<Storage> storages;
  std::vector<Entry> entries;
  std::size_t arena_bytes = 0;

  [[nodiscard]] bool fits(const Call& call) const;
  void run(Call& call, Block& arena, Block& scratch);
  /// Gives each intermediate tensor the lowest place in the arena that is free while it lives. Few addresses then
  /// serve the whole network, and stay in cache.
  void place_intermediates();
};

}  // namespace qkiln::ort
