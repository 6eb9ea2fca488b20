#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "graph/numbers.h"
#include "qkiln/executor.h"
#include "qkiln/types.h"

namespace qkiln::ort {

/// The tensors, memory and threads of one call into a partition.
class Call : public Executor {
 public:
  [[nodiscard]] virtual std::span<const std::int64_t> input_dims(std::size_t index) const = 0;
  [[nodiscard]] virtual const void* input(std::size_t index) const = 0;
  /// The elements of an input of 64-bit integers.
  [[nodiscard]] std::span<const std::int64_t> input_sizes(std::size_t index) const {
    return {static_cast<const std::int64_t*>(input(index)), static_cast<std::size_t>(product_of(input_dims(index)))};
  }
  /// Makes the output, row-major.
  [[nodiscard]] virtual void* output(std::size_t index, const Dims& dims) = 0;

  [[nodiscard]] virtual void* allocate(std::size_t bytes) = 0;
  virtual void release(void* memory) noexcept = 0;
};

/// Memory that is borrowed for one call, and starts at a cache line. Growing loses the contents.
class Block {
 public:
  static constexpr std::size_t alignment = 64;

  explicit Block(Call& call) : memory_(nullptr, Release{&call}) {}

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

  Buffer reserve(std::size_t bytes) {
    if (bytes > bytes_) {
      bytes_ = 0;
      memory_.reset();
      std::size_t room = bytes + alignment;
      memory_.reset(memory_.get_deleter().call->allocate(room));
      start_ = memory_.get();
      std::align(alignment, bytes, start_, room);
      bytes_ = bytes;
    }
    return {start_, bytes};
  }

 private:
  struct Release {
    void operator()(void* memory) const { call->release(memory); }
    Call* call;
  };

  std::unique_ptr<void, Release> memory_;
  void* start_ = nullptr;
  std::size_t bytes_ = 0;
};

}  // namespace qkiln::ort
