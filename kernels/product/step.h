#pragma once

// The parts of a product that do not depend on how its source is walked.

#include <optional>

#include "isa/dot_product.h"
#include "kernels/output/access.h"
#include "kernels/product/format.h"

namespace qkiln::kernels::product {

/// One dot step of a tile. `source` may emit no code.
void emit_step(isa::Emitter& emit, const Tile& sums, const isa::DotProduct& dot, const PixelAt& source,
               const isa::Address& weights);
/// Likewise, where `load` brings a pixel's source into a register.
void emit_step_with(isa::Emitter& emit, const Tile& sums, const isa::DotProduct& dot,
                    FunctionRef<void(isa::Vector, int pixel)> load, const isa::Address& weights);

/// One of the addresses of each `ListedPixel` in a list, with `channel` added. It overwrites `pointer`.
[[nodiscard]] PixelAt listed(isa::Emitter& emit, isa::Scalar list, auto ListedPixel::* field, isa::Scalar pointer,
                             isa::Scalar channel) {
  return listed_pixels(emit, isa::Emitter::member(at(list), field), sizeof(ListedPixel), pointer, channel);
}

/// Unrolling only has to hide a loop's own instructions, and short code is quick to generate.
[[nodiscard]] inline int unrolled_steps(const isa::Target& target, const Tile& sums) {
  return sums.pixels() * sums.vectors() >= target.tuning.product.least_loop_steps ? 1 : 2;
}

/// The weights of the next call. Only a call's first tile meets new weights, so without these, memory would first stall
/// the product and then lie idle.
struct Ahead {
  const std::byte* next = nullptr;
  Index bytes_per_step = 0;
};

class WeightFetcher {
 public:
  /// If it `streams`, each step fetches the weights of a later one into L1. `ahead` is the address of an `Ahead`. With
  /// one, the fetcher holds a scalar register.
  WeightFetcher(isa::Emitter& emit, bool streams, const std::optional<isa::Address>& ahead);

  /// After the step of this tile that read `weights`.
  void fetch(const Tile& sums, const isa::Address& weights) const;
  /// Before the steps of a panel that starts with so many other bytes, which would leave a hole in the stream.
  void pass_over(isa::Scalar panel, Index bytes) const;

 private:
  isa::Emitter& emit_;
  bool streams_;
  int distance_ = emit_.target().tuning.product.prefetch_bytes;
  isa::Address ahead_;
  std::optional<isa::Scoped<isa::Scalar>> next_;
};

/// For `Arithmetic::shifted`: each pixel's product with weights of 1, which waits in the frame.
class RowSums {
 public:
  RowSums(isa::Emitter& emit, const Format& format, int most_pixels);

  /// The weights of a run's step, with 0 for the bytes that an earlier step has counted, or that lie beyond the run.
  [[nodiscard]] isa::Address ones(Index step) const;
  /// Takes them from a tile of one vector.
  void keep(const Tile& products) const;
  /// Adds them, times the shifts of the tile's channels.
  void add_to(const Tile& sums, const isa::Address& shifts) const;

 private:
  isa::Emitter& emit_;
  const Format& format_;
  isa::Address kept_;
};

}  // namespace qkiln::kernels::product
