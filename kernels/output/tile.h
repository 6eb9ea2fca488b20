#pragma once

#include "isa/emitter.h"

namespace qkiln::kernels {

/// Registers that hold a few pixels by a few vectors of channels, one channel in each 32-bit lane.
class Tile {
 public:
  Tile(isa::Emitter& emit, int pixels, int channels)
      : pixels_(pixels),
        channels_(channels),
        vectors_(ceil_div(channels, emit.lanes())),
        registers_(emit.vectors(pixels * vectors_)) {}

  [[nodiscard]] int pixels() const { return pixels_; }
  [[nodiscard]] int channels() const { return channels_; }
  [[nodiscard]] int vectors() const { return vectors_; }
  [[nodiscard]] isa::Vector operator()(int pixel, int vector) const { return registers_[pixel * vectors_ + vector]; }
  /// Pixel by pixel.
  [[nodiscard]] isa::VectorSpan all() const { return {registers_.begin(), registers_.end()}; }
  /// One vector of channels, in every pixel.
  [[nodiscard]] std::vector<isa::Vector> column(int vector) const {
    std::vector<isa::Vector> registers(pixels_);
    for (int pixel = 0; pixel < pixels_; ++pixel) registers[pixel] = (*this)(pixel, vector);
    return registers;
  }

 private:
  int pixels_;
  int channels_;
  int vectors_;
  isa::Vectors registers_;
};

/// As many of a tile's registers as fill one vector once they are narrowed, whichever pixels they belong to.
struct Bundle {
  const Tile& tile;
  int first = 0;  ///< In `Tile::all`.
  int count = tile.pixels() * tile.vectors();

  [[nodiscard]] isa::VectorSpan registers() const { return tile.all().subspan(first, count); }
};

}  // namespace qkiln::kernels
