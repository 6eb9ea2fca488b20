#pragma once

#include <cstddef>

#include "isa/emitter.h"
#include "kernels/convolution.h"

namespace qkiln::kernels {

/// Accumulators for a few pixels by a few vectors of output channels.
class SumTile {
 public:
  SumTile(isa::Emitter& emit, int pixels, int channels)
      : pixels_(pixels),
        channels_(channels),
        vectors_(ceil_div(channels, emit.lanes())),
        sums_(emit.vectors(pixels * vectors_)) {}

  [[nodiscard]] int pixels() const { return pixels_; }
  [[nodiscard]] int channels() const { return channels_; }
  [[nodiscard]] int vectors() const { return vectors_; }
  [[nodiscard]] isa::Vector operator()(int pixel, int vector) const { return sums_[pixel * vectors_ + vector]; }
  /// Pixel by pixel.
  [[nodiscard]] isa::VectorSpan all() const { return {sums_.begin(), sums_.end()}; }

 private:
  int pixels_;
  int channels_;
  int vectors_;
  isa::Vectors sums_;
};

/// Emits everything that follows a convolution's sums, for every family of kernels: bias, rescale, activation and
/// store.
class OutputStage {
 public:
  /// Vector registers that must be free beside the tile.
  static constexpr int spare_registers = 4;

  /// The registers point at records of `OutputValues`: that of the tile's first vector, and the shared one.
  OutputStage(isa::Emitter& emit, const OutputSpec& spec, isa::Scalar channel_values, isa::Scalar shared_values)
      : emit_(emit), spec_(spec), channel_values_(channel_values), shared_values_(shared_values) {}

  void load_bias(const SumTile& sums) const;
  void add_bias(const SumTile& sums) const;
  /// Moves `dst` on by `pitch` after each pixel.
  void store(const SumTile& sums, isa::Scalar dst, isa::Scalar pitch) const;
  /// Moves on to the channels that follow the tile's.
  void advance(const SumTile& sums) const;

 private:
  [[nodiscard]] isa::Address field(int vector, int number) const;
  [[nodiscard]] isa::Address shared(int number) const;
  void apply_field(isa::Op op, const SumTile& sums, int number) const;

  void rescale_float(const SumTile& sums) const;
  void rescale_integer(const SumTile& sums) const;
  void activate_float(const SumTile& sums) const;
  void leak_integer(isa::Vector value) const;
  void narrow(isa::VectorSpan values) const;

  isa::Emitter& emit_;
  OutputSpec spec_;
  isa::Scalar channel_values_;
  isa::Scalar shared_values_;
};

}  // namespace qkiln::kernels
