#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace qkiln::isa {

/// A generated function. Each takes one struct of arguments.
template <class Arguments>
using Function = void (*)(const Arguments*);

/// Position-independent machine code, not yet executable: some functions, then their constants.
struct Assembly {
  std::vector<std::uint8_t> bytes{};
  std::size_t instruction_bytes = 0;
  std::vector<std::size_t> entries{};  ///< Where each function starts.
};

/// An assembly in executable memory of its own. Its pages are written first and only then made executable, never both.
class Code {
 public:
  explicit Code(const Assembly& assembly);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  /// The functions are numbered in the order of their generation.
  template <class Arguments>
  [[nodiscard]] Function<Arguments> function(int number = 0) const {
    return reinterpret_cast<Function<Arguments>>(pages_ + entries_.at(number));
  }

  [[nodiscard]] std::span<const std::uint8_t> instructions() const { return {pages_, instruction_bytes_}; }
  [[nodiscard]] std::size_t mapped_bytes() const { return mapped_bytes_; }

 private:
  std::vector<std::size_t> entries_;
  std::size_t instruction_bytes_;
  std::size_t mapped_bytes_;
  std::uint8_t* pages_ = nullptr;
};

using SharedCode = std::shared_ptr<const Code>;

/// Why this process cannot have executable memory now; empty if it can.
[[nodiscard]] std::string executable_memory_denial();

}  // namespace qkiln::isa
