#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace qkiln::isa {

/// Names one function of an assembly, and ties it to the one struct of arguments that it takes.
template <class Arguments>
struct Entry {
  int number = 0;
};

/// Position-independent machine code, not yet executable: some functions, then their constants.
struct Assembly {
  std::vector<std::uint8_t> bytes{};
  std::size_t instruction_bytes = 0;
  std::vector<std::size_t> entries{};  ///< Where each function starts, by its entry's number; 0 if there is none.
};

/// An assembly in executable memory of its own. Its pages are written first and only then made executable, never both.
class Code {
 public:
  explicit Code(const Assembly& assembly);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  /// The function must have been generated.
  template <class Arguments>
  void call(Entry<Arguments> entry, const Arguments& arguments) const {
    assert(entries_.at(entry.number) != 0);
    enter(pages_ + entries_[entry.number], &arguments);
  }

  [[nodiscard]] std::span<const std::uint8_t> instructions() const { return {pages_, instruction_bytes_}; }
  [[nodiscard]] std::size_t mapped_bytes() const { return mapped_bytes_; }

 private:
  /// The one caller of generated code. Debuggers depend on its plain frame; see frame.h.
  static void enter(std::uint8_t* function, const void* arguments);

  std::vector<std::size_t> entries_;
  std::size_t instruction_bytes_;
  std::size_t mapped_bytes_;
  std::uint8_t* pages_ = nullptr;
};

using SharedCode = std::shared_ptr<const Code>;

/// Why this process cannot have executable memory now; empty if it can.
[[nodiscard]] std::string executable_memory_denial();

}  // namespace qkiln::isa
