#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "graph/numbers.h"
#include "qkiln/executor.h"
#include "qkiln/types.h"

namespace qkiln::ort {

/// Memory that starts at a cache line and only grows. Growing loses the contents.
class Block {
 public:
  static constexpr std::size_t alignment = 64;

  Buffer reserve(std::size_t bytes) {
    const std::size_t lines = (bytes + alignment - 1) / alignment;
    if (lines > lines_.size()) lines_ = std::vector<Line>(lines);
    return {lines_.data(), bytes};
  }

 private:
  struct alignas(alignment) Line {
    std::byte bytes[alignment];
  };
  std::vector<Line> lines_;
};

/// A tensor's bytes during one run. One that is left out has none.
struct Operand {
  DataType type = DataType::u8;
  Buffer buffer{};

  template <class Number>
  void read(std::vector<Number>& numbers) const {
    read_numbers(type, buffer, numbers);
  }
};

struct StepContext {
  std::span<const Operand> operands;
  Executor* executor;
  Block* scratch;
};

/// One call into qkiln. A step belongs to one caller, so it may keep what it prepares.
class Step {
 public:
  Step() = default;
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  virtual ~Step() = default;

  virtual void run(const StepContext& context) = 0;
};

/// A step that calls `function(context)`.
template <std::invocable<const StepContext&> Function>
[[nodiscard]] std::unique_ptr<Step> make_step(Function function) {
  struct FunctionStep final : Step {
    explicit FunctionStep(Function&& moved) : call(std::move(moved)) {}
    void run(const StepContext& context) override { call(context); }
    Function call;
  };
  return std::make_unique<FunctionStep>(std::move(function));
}

}  // namespace qkiln::ort
