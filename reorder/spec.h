#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/data_type.h"
#include "isa/code.h"
#include "isa/target.h"
#include "reorder/loops.h"

namespace qkiln::reorder {

/// What happens to each element.
struct Conversion {
  DataType src_type = DataType::u8;
  DataType dst_type = DataType::u8;
  bool src_scale = false;
  bool src_zero_point = false;
  bool sum = false;
  bool dst_scale = false;
  bool dst_zero_point = false;
  Rounding rounding = Rounding::divide_even;

  auto operator<=>(const Conversion&) const = default;

  [[nodiscard]] bool is_scaled() const { return src_scale || src_zero_point || sum || dst_scale || dst_zero_point; }
  /// Plain copies have one integer type on both sides, whatever the tensors hold.
  [[nodiscard]] bool stays_integer() const { return !is_scaled() && is_integer(src_type) && is_integer(dst_type); }
  [[nodiscard]] bool is_copy() const { return stays_integer() && src_type == dst_type; }
  [[nodiscard]] bool divides() const { return rounding == Rounding::divide_even || rounding == Rounding::divide_away; }
  /// Whether a multiplication stands in for the division, except next to a tie; see estimate.h.
  [[nodiscard]] bool estimates() const { return dst_scale && divides() && is_byte(dst_type); }

  /// Whether the zero point is added before rounding, and whether by the multiplication itself.
  [[nodiscard]] bool adds_float() const {
    return dst_zero_point &&
           (rounding == Rounding::reciprocal_zero_point_first || rounding == Rounding::reciprocal_fused);
  }
  [[nodiscard]] bool fuses() const { return dst_scale && dst_zero_point && rounding == Rounding::reciprocal_fused; }

  /// Values of any 32 bits move as f32 do.
  [[nodiscard]] DataType type_of(int stream) const {
    if (stream == Stream::src) return src_type;
    return stream == Stream::dst ? dst_type : DataType::f32;
  }

  [[nodiscard]] bool reads(int stream) const {
    return std::array<bool, Stream::count>{true,      true,           src_scale,   src_zero_point,
                                           dst_scale, dst_zero_point, estimates(), estimates() || adds_float()}[stream];
  }
};

/// How one tensor holds a tile, whose columns are the lanes of the vectors that are converted.
enum class Access {
  by_row,       ///< Each row on its own, contiguous or not.
  transposed,   ///< Each column is contiguous.
  interleaved,  ///< Likewise, with 2 to 4 rows and no gaps between the columns: an image's pixels.
};

/// One of the two dimensions of a tile.
struct TileAxis {
  int size = 0;  ///< 0 if the loop is shorter than a whole tile.
  int tail = 0;
  Offsets pitches{};

  auto operator<=>(const TileAxis&) const = default;
};

struct Arguments {
  Offsets addresses{};
  Index planes = 0;
  Offsets plane_pitches{};
  /// Whole tiles, and then perhaps the spec's tail.
  Index rows = 0;
  Index columns = 0;
  float sum_scale = 1;
  float sum_zero_point = 0;
  std::int32_t may_overflow = 0;  ///< Whether these scales can take an integer beyond the range of s32.
};

/// Which tensors are contiguous along which of a tile's axes.
enum class Kind {
  stream,     ///< Both along its columns.
  transpose,  ///< One along each.
  image,      ///< One holds pixels of 2 to 4 channels, which are taken apart or put together.
  general,    ///< Anything else: elements are loaded or stored one by one.
};

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<Arguments> planes{0};

  Conversion conversion{};
  Access src_access = Access::by_row;
  Access dst_access = Access::by_row;
  bool is_padding = false;    ///< It writes zero bytes, and reads nothing.
  bool copies_bytes = false;  ///< Whether elements need no lanes of their own: plain copies, and transposes of bytes.
  int block_bytes = 0;        ///< If not 0, the destination is contiguous in blocks of this size, whose rest is zeroed.
  int rows_per_vector = 1;    ///< More if the columns of several fill one.
  /// In bytes, how far ahead a tile fetches the columns of its transposed side and the rows of its other, or 0.
  Index columns_ahead = 0;
  Index rows_ahead = 0;
  /// What each plane runs around its rows, outermost first. Blocked weights have many loops, each too short for a call.
  std::vector<Loop> short_loops{};
  TileAxis rows{};
  /// A loop that is too short to fill a tile. Each step along `rows` then gives the tile a row for each iteration.
  Loop inner_rows{};
  TileAxis columns{};

  auto operator<=>(const Spec&) const = default;

  /// Of a transpose.
  [[nodiscard]] int transposed_stream() const { return src_access == Access::transposed ? Stream::src : Stream::dst; }
  /// In another kind, the source.
  [[nodiscard]] int other_stream() const { return src_access == Access::transposed ? Stream::dst : Stream::src; }
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);

[[nodiscard]] Kind kind_of(const Spec& spec);
[[nodiscard]] std::string_view to_string(Kind kind);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::reorder
