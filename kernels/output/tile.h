#pragma once

#include "isa/emitter.h"

namespace qkiln::kernels {

/// Which lanes of a pixel's vectors hold its channels.
enum class LaneOrder {
  natural,
  /// The channels take four vectors, and lie where unpacking within segments leaves them. Narrowing undoes that, so
  /// neither needs a permute. With two segments:
  ///
  ///     vector 0    0- 3 | 16-19        vector 2    8-11 | 24-27
  ///     vector 1    4- 7 | 20-23        vector 3   12-15 | 28-31
  packed,
};

constexpr bool can_be_packed(Index channels, int lanes) { return ceil_div(channels, lanes) >= 4; }

/// The lane that holds a channel, counted through the vectors.
constexpr Index lane_of(Index channel, LaneOrder order, int lanes) {
  if (order == LaneOrder::natural) return channel;
  const Index within = channel % (4 * lanes);
  return channel - within + within / 4 % 4 * lanes + within / isa::segment_bytes * 4 + within % 4;
}

/// Registers that hold a few pixels by a few vectors of channels, one channel in each 32-bit lane.
class Tile {
 public:
  /// `store` leaves out each pixel's first `unstored` channels.
  Tile(isa::Emitter& emit, int pixels, int channels, LaneOrder order = LaneOrder::natural, int unstored = 0)
      : order_(order),
        unstored_(unstored),
        pixels_(pixels),
        channels_(channels),
        vectors_(ceil_div(channels, emit.lanes())),
        registers_(emit.vectors(pixels * vectors_)) {}

  [[nodiscard]] LaneOrder order() const { return order_; }
  [[nodiscard]] int unstored() const { return unstored_; }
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
  void clear(isa::Emitter& emit) const {
    for (const isa::Vector each : registers_) emit.zero(each);
  }
  void repeat_first_pixel(isa::Emitter& emit, int vector) const {
    for (int pixel = 1; pixel < pixels_; ++pixel) emit.move((*this)(pixel, vector), (*this)(0, vector));
  }

 private:
  LaneOrder order_;
  int unstored_;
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
