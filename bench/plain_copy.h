#pragma once

#include <cstring>

#include "files/tensor.h"

namespace qkiln::bench {

/// The yardstick for a reorder: a memcpy that reads and writes as many bytes in all.
class PlainCopy {
 public:
  explicit PlainCopy(double bytes_moved) : from_(static_cast<std::size_t>(bytes_moved / 2) + 1, 1), to_(from_) {}

  void operator()() {
    std::memcpy(to_.data(), from_.data(), from_.size());
    asm volatile("" : : "r"(to_.data()) : "memory");  // Nothing else reads the copy.
  }

 private:
  tools::Bytes from_;
  tools::Bytes to_;
};

}  // namespace qkiln::bench
