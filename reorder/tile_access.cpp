#include "reorder/tile_access.h"

#include <algorithm>
#include <bit>

#include "isa/lanes.h"

namespace qkiln::reorder {
namespace {

using isa::Op;
using isa::segment_bytes;
using isa::Shift;
using isa::Vector;
using isa::VectorSpan;

constexpr int segment_lanes = 4;

/// Leaves the bits as an s16. Rounding could carry a NaN into infinity or the sign, so NaN is made quiet instead.
void round_to_bf16(isa::Emitter& emit, Vector value) {
  const auto rounded = emit.vector();
  const auto ordered = emit.compare(isa::Comparison::ordered_f32, value, value);
  emit.apply(Shift::right_u32, rounded, value, 16);
  emit.apply(Op::bit_and, rounded, emit.constant(1));
  emit.apply(Op::add_i32, rounded, emit.constant(0x7FFF));
  emit.apply(Op::add_i32, rounded, value);
  emit.apply(Op::bit_or, value, emit.constant(0x00400000));
  emit.select(value, ordered, rounded, value);
  emit.apply(Shift::right_i32, value, 16);
}

}  // namespace

TileAccess::TileAccess(isa::Emitter& emit, const Spec& spec, int stream, isa::Scalar base)
    : emit_(emit),
      type_(spec.conversion.type_of(stream)),
      bytes_(size_of(type_)),
      base_(base),
      row_pitch_(spec.rows.pitches[stream]),
      inner_rows_(spec.inner_rows.extent),
      inner_row_pitch_(spec.inner_rows.pitches[stream]),
      column_pitch_(spec.columns.pitches[stream]),
      has_slack_(stream != Stream::src && stream != Stream::dst) {}

void TileAccess::expand(Vector value) const {
  if (bytes_ == 4) return;
  if (type_ == DataType::f16) {
    emit_.f16_to_f32(value);
    return;
  }
  emit_.widen(value, type_ == DataType::bf16 ? DataType::s16 : type_, 4);
  if (type_ == DataType::bf16) emit_.apply(Shift::left_32, value, 16);
}

void TileAccess::narrow(VectorSpan values) const {
  if (bytes_ == 4) return;
  for (const Vector value : values) {
    if (type_ == DataType::bf16) round_to_bf16(emit_, value);
    if (type_ == DataType::f16) {
      emit_.f32_to_f16(value);
      emit_.widen(value, DataType::s16, 4);
    }
  }
  isa::pack(emit_, values, bytes_ == 1 ? type_ : DataType::s16);
}

bool TileAccess::repeats(const Slot& last, const Slot& next) const {
  for (int row = 0; row < next.rows; ++row) {
    if (address_of(next.row + row, next.column) != address_of(last.row + row, last.column)) return false;
  }
  return is_uniform() || (next.count <= last.count && next.rows <= last.rows);
}

void TileAccess::load_row(Vector value, const Slot& slot) const {
  const isa::Address first = address_of(slot);
  if (slot.rows > 1 && !is_uniform()) {
    load_rows(value, slot);
  } else if (column_pitch_ == 0 && bytes_ == 4) {
    emit_.move(value, isa::Broadcast{first});
  } else if (column_pitch_ == 0) {
    emit_.load_partial(value, first, bytes_);
    expand(value);
    emit_.permute(value, [](int /*lane*/) { return 0; });
  } else if (column_pitch_ != bytes_) {
    emit_.gather(value, slot.count, bytes_, [&](int column) { return first + column * column_pitch_; });
    expand(value);
  } else {
    load_run(value, first, slot.count);
  }
}

void TileAccess::load_run(Vector value, const isa::Address& first, int count) const {
  if (is_integer(type_) && bytes_ < 4) {
    emit_.load_widened(value, first, type_, 4, count);
  } else {
    emit_.load_partial(value, first, has_slack_ ? emit_.vector_bytes() : count * bytes_);
    expand(value);
  }
}

int TileAccess::rows_in_a_run(const Slot& slot, int row_bytes) const {
  int run = slot.rows;
  for (int row = 1; row < slot.rows; ++row) {
    if (address_of(slot.row + row, 0) != address_of(slot.row + row - 1, 0) + row_bytes)
      run = 1 << std::countr_zero<unsigned>(run | row);
  }
  return run;
}

void TileAccess::load_rows(Vector value, const Slot& slot) const {
  const int per_row = column_pitch_ == 0 ? 1 : slot.count;
  const int run = rows_in_a_run(slot, per_row * bytes_);
  if (run == slot.rows) {
    load_run(value, address_of(slot), run * per_row);
  } else {
    emit_.gather(value, slot.rows / run, run * per_row * bytes_,
                 [&](int piece) { return address_of(slot.row + piece * run, 0); });
    expand(value);
  }
  if (column_pitch_ == 0) emit_.permute(value, [&](int lane) { return lane / slot.count; });
}

void TileAccess::store_rows(VectorSpan values, Slots slots) const {
  const int lanes = emit_.lanes();
  for (std::size_t first = 0; first < values.size(); first += rows_per_quarter()) {
    const std::size_t end = std::min(values.size(), first + rows_per_quarter());
    narrow(values.subspan(first, end - first));
    isa::order_packed(emit_, values[first], bytes_);

    // Elements that are neighbours both in the register and in memory are stored together.
    isa::ByteWriter writer(emit_, values[first]);
    isa::Address to = address_of(slots[first]);
    int offset = 0;
    int bytes = 0;
    for (std::size_t next = first; next < end; ++next) {
      for (int lane = 0; lane < slots[next].rows * slots[next].count; ++lane) {
        const Slot& slot = slots[next];
        const isa::Address element = address_of(slot.row + lane / slot.count, slot.column + lane % slot.count);
        const int place = (static_cast<int>(next - first) * lanes + lane) * bytes_;
        if (element.offset != to.offset + bytes || place != offset + bytes) {
          writer.store(to, offset, bytes);
          to = element;
          offset = place;
          bytes = 0;
        }
        bytes += bytes_;
      }
    }
    writer.store(to, offset, bytes);
  }
}

void TileAccess::shuffle(Vector result, VectorSpan chunks, FunctionRef<int(int)> byte_of) const {
  bool started = false;
  for (int chunk = 0; chunk < std::ssize(chunks); ++chunk) {
    const auto within_chunk = [&](int byte) {
      const int source = byte_of(byte) - chunk * segment_bytes;
      return source < segment_bytes ? source : -1;
    };
    bool contributes = false;
    for (int byte = 0; byte < segment_bytes; ++byte) contributes = contributes || within_chunk(byte) >= 0;
    if (!contributes) continue;
    const auto picked = emit_.vector();
    emit_.apply(Op::shuffle_bytes, started ? Vector(picked) : result, chunks[chunk],
                isa::byte_shuffle(emit_, within_chunk));
    if (std::exchange(started, true)) emit_.apply(Op::bit_or, result, picked);
  }
}

void TileAccess::pick(Vector value, VectorSpan chunks, FunctionRef<int(int)> byte_of) const {
  if (type_ == DataType::f16) {
    shuffle(value, chunks, [&](int byte) { return byte < 8 ? byte_of(byte / 2) + byte % 2 : -1; });
    isa::order_packed(emit_, value, bytes_);
    expand(value);
    return;
  }
  // Signed elements go to the top of their lanes, where a bf16 belongs, and integers are shifted down from there.
  const int low_bytes = type_ == DataType::u8 ? 0 : 4 - bytes_;
  shuffle(value, chunks, [&](int byte) {
    const int within = byte % 4 - low_bytes;
    return within >= 0 && within < bytes_ ? byte_of(byte / 4) + within : -1;
  });
  if (is_integer(type_)) emit_.apply(Shift::right_i32, value, 8 * low_bytes);
}

// An image's vector has four pixels in each segment. They take `pixel_bytes` lanes, in one chunk or in several.

void TileAccess::load_interleaved(VectorSpan channels, int columns) const {
  const auto pixel_bytes = static_cast<int>(column_pitch_);
  const isa::Vectors chunks = emit_.vectors(ceil_div(pixel_bytes, segment_lanes));
  if (chunks.size() == 1) {
    emit_.load_partial(chunks[0], at(base_), columns * pixel_bytes);
    emit_.permute(chunks[0], [&](int lane) { return lane / segment_lanes * pixel_bytes + lane % segment_lanes; });
  } else if (columns % segment_lanes == 0) {
    const int stride = segment_lanes * pixel_bytes;
    for (int chunk = 0; chunk < chunks.size(); ++chunk) {
      emit_.load_segments(chunks[chunk], at(base_, chunk * segment_bytes), stride, columns / segment_lanes,
                          std::min(segment_bytes, stride - chunk * segment_bytes));
    }
  } else {
    for (int row = 0; row < std::ssize(channels); ++row) load_row(channels[row], {.row = row, .count = columns});
    return;
  }
  for (int row = 0; row < std::ssize(channels); ++row) {
    pick(channels[row], chunks, [&](int pixel) { return pixel * pixel_bytes + row * bytes_; });
  }
}

void TileAccess::store_interleaved(VectorSpan channels, int columns) const {
  std::vector<Vector> packed;
  for (std::size_t first = 0; first < channels.size(); first += rows_per_quarter()) {
    narrow(channels.subspan(first, std::min<std::size_t>(rows_per_quarter(), channels.size() - first)));
    packed.push_back(channels[first]);
  }
  const auto pixel_bytes = static_cast<int>(column_pitch_);
  const int stride = segment_lanes * pixel_bytes;
  const auto chunk = emit_.vector();
  for (int start = 0; start < stride; start += segment_bytes) {
    shuffle(chunk, packed, [&](int byte) {
      const int pixel = (start + byte) / pixel_bytes;
      const int within = (start + byte) % pixel_bytes;
      return pixel < segment_lanes ? (within / bytes_ * segment_lanes + pixel) * bytes_ + within % bytes_ : -1;
    });
    if (stride <= segment_bytes) {
      emit_.permute(chunk, [&](int lane) { return lane / pixel_bytes * segment_lanes + lane % pixel_bytes; });
      emit_.store_partial(at(base_), chunk, columns * pixel_bytes);
      return;
    }
    isa::ByteWriter writer(emit_, chunk);
    for (int segment = 0; segment < emit_.segments(); ++segment) {
      const int offset = segment * stride + start;
      writer.store(at(base_, offset), segment * segment_bytes,
                   std::min({segment_bytes, stride - start, columns * pixel_bytes - offset}));
    }
  }
}

std::array<Vector, 4> TileAccess::load_quarters(const isa::Vectors& registers, int first_row, int end_row,
                                                int columns) const {
  for (int column = 0; column < std::min(columns, segment_lanes); ++column) {
    emit_.load_segments(registers[column], address_of(first_row, column), segment_lanes * column_pitch_,
                        ceil_div(columns - column, segment_lanes), (end_row - first_row) * bytes_);
  }
  // Stale bits could be denormals, which are slow.
  for (int column = columns; column < segment_lanes; ++column) emit_.zero(registers[column]);
  return isa::transpose_lanes(emit_, {registers[0], registers[1], registers[2], registers[3]});
}

void TileAccess::take_row(Vector value, const std::array<Vector, 4>& quarters, int row) const {
  const Vector& quarter = quarters[row / rows_per_quarter()];
  pick(value, {&quarter, 1}, [&](int lane) { return lane * 4 + row % rows_per_quarter() * bytes_; });
}

void TileAccess::make_quarter(Vector quarter, VectorSpan rows) const {
  narrow(rows);
  shuffle(quarter, rows.first(1),
          [&](int byte) { return (byte % 4 / bytes_ * segment_lanes + byte / 4) * bytes_ + byte % bytes_; });
}

void TileAccess::store_quarters(const isa::Vectors& quarters, int rows, int columns, int first_column,
                                int segment_columns) const {
  const auto store_column = [&](isa::ByteWriter& writer, int segment, int lane, int offset) {
    const int column = first_column + segment * segment_columns + lane;
    if (column < columns) writer.store(address_of(0, column), segment * segment_bytes + offset, rows * bytes_);
  };
  if (rows <= rows_per_quarter()) {
    isa::ByteWriter writer(emit_, quarters[0]);
    for (int lane = 0; lane < emit_.lanes(); ++lane) {
      store_column(writer, lane / segment_lanes, lane % segment_lanes, lane % segment_lanes * 4);
    }
    return;
  }
  const auto lines = isa::transpose_lanes(emit_, {quarters[0], quarters[1], quarters[2], quarters[3]});
  for (int segment = 0; segment < emit_.segments(); ++segment) {
    for (int lane = 0; lane < segment_lanes; ++lane) {
      isa::ByteWriter writer(emit_, lines[lane]);
      store_column(writer, segment, lane, 0);
    }
  }
}

}  // namespace qkiln::reorder
