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

}  // namespace

void transpose(const std::uint8_t* from, Index from_pitch, Index rows, Index columns, std::uint8_t* to,
               Index to_pitch) {
  const Index extent = (rows - 1) * from_pitch + columns;
  for (Index row = 0; row < rows; row += segment_size) {
    for (Index column = 0; column < columns; column += segment_size) {
      std::array<Segment, segment_size> tile;  // NOLINT(*-member-init): the loop fills it.
      for (int each = 0; each < segment_size; ++each) {
        const Index offset = std::min(row + each, rows - 1) * from_pitch + column;
        tile[each] = load_up_to(from + offset, extent - offset);
      }
      tile = interleave_bytes(tile);
      for (int each = 0; each < std::min<Index>(segment_size, columns - column); ++each) {
        store_up_to(to + (column + each) * to_pitch + row, tile[each], rows - row);
      }
    }
  }
}

}  // namespace qkiln::kernels
