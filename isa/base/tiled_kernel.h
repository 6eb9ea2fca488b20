#pragma once

#include <string_view>

#include "isa/base/arithmetic.h"
#include "qkiln/tiles.h"

namespace qkiln {

/// A planned computation, as a row of independent tiles. It knows no threads: the engine hands out ranges of tiles.
class TiledKernel {
 public:
  TiledKernel() = default;
  TiledKernel(const TiledKernel&) = delete;
  TiledKernel& operator=(const TiledKernel&) = delete;
  virtual ~TiledKernel() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual Index tile_count() const = 0;
};

/// The caller's scales, zero points and the like, in the form that one kind of kernel reads.
template <class Values>
class Prepared {
 public:
  Prepared() = default;
  Prepared(const Prepared&) = delete;
  Prepared& operator=(const Prepared&) = delete;
  virtual ~Prepared() = default;

  /// The values are valid. Allocates nothing.
  virtual void fill(const Values& values) = 0;
};

}  // namespace qkiln
