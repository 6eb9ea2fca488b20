#include "kernels/weight_matrix.h"

#include <algorithm>
#include <cstring>

namespace qkiln::kernels {
namespace {

Segment load_up_to(const std::uint8_t* from, Index available) {
  if (available >= segment_size) return load_segment(from);
  Segment some{};
  std::memcpy(&some, from, available);
  return some;
}

void store_up_to(std::uint8_t* to, Segment value, Index bytes) {
  // A copy of a known size is one instruction.
  if (bytes >= segment_size) {
    store_segment(to, value);
  } else if (bytes == segment_size / 2) {
    std::memcpy(to, &value, segment_size / 2);
  } else {
    std::memcpy(to, &value, bytes);
  }
}

/// `Rows` rows, each of which can be read for a whole segment. The columns of a band of 8 lie next to each other.
template <std::size_t Rows>
void transpose_tile(const std::uint8_t* from, Index from_pitch, Index columns, std::uint8_t* to, Index to_pitch) {
  std::array<Segment, Rows> tile;  // NOLINT(*-member-init): the loop fills it.
#pragma GCC unroll 16
  for (std::size_t each = 0; each < Rows; ++each) tile[each] = load_segment(from + each * from_pitch);
  tile = interleave_bytes(tile);
  constexpr Index together = segment_size / Rows;
#pragma GCC unroll 16
  for (Index each = 0; each < Index{Rows}; ++each) {
    if (each * together < columns) store_segment(to + each * together * to_pitch, tile[each]);
  }
}

void transpose_edge(const std::uint8_t* from, Index from_pitch, Index readable, Index rows, Index columns,
                    std::uint8_t* to, Index to_pitch) {
  std::array<Segment, segment_size> tile{};
  for (Index each = 0; each < rows; ++each)
    tile[each] = load_up_to(from + each * from_pitch, readable - each * from_pitch);
  tile = interleave_bytes(tile);
  for (Index each = 0; each < columns; ++each) store_up_to(to + each * to_pitch, tile[each], rows);
}

}  // namespace

void transpose(const std::uint8_t* from, Index from_pitch, Index rows, Index columns, std::uint8_t* to,
               Index to_pitch) {
  constexpr Index band = segment_size / 2;
  const Index extent = (rows - 1) * from_pitch + columns;
  for (Index row = 0; row < rows; row += segment_size) {
    const Index height = std::min<Index>(segment_size, rows - row);
    for (Index column = 0; column < columns; column += segment_size) {
      const Index width = std::min<Index>(segment_size, columns - column);
      const Index first = row * from_pitch + column;
      std::uint8_t* const corner = to + column * to_pitch + row;
      if (height == segment_size && first + (height - 1) * from_pitch + segment_size <= extent) {
        transpose_tile<segment_size>(from + first, from_pitch, width, corner, to_pitch);
      } else if (height == band && to_pitch == band && width == segment_size) {
        transpose_tile<band>(from + first, from_pitch, width, corner, to_pitch);
      } else {
        transpose_edge(from + first, from_pitch, extent - first, height, width, corner, to_pitch);
      }
    }
  }
}

}  // namespace qkiln::kernels
