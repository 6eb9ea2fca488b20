#include <algorithm>
#include <bit>
#include <cstdlib>
#include <span>
#include <vector>

#include "base/aligned.h"
#include "isa/lanes.h"
#include "reorder/converter.h"
#include "reorder/spec.h"

namespace qkiln::reorder {
namespace {

using isa::Emitter;
using isa::Scalar;

class Generator {
 public:
  Generator(Emitter& emit, const Spec& spec) : emit_(emit), spec_(spec) {
    for (int stream = 0; stream < Stream::count; ++stream) {
      if (!spec.conversion.reads(stream)) continue;
      const Scalar base = pointers_[stream].emplace(emit.scalar(field(&Arguments::addresses, stream)));
      streams_[stream].emplace(emit, spec, stream, base);
    }
  }

  void emit_planes() {
    emit_.repeat(emit_.argument(&Arguments::planes), [&] {
      emit_plane(spec_.short_loops);
      for (int stream = 0; stream < Stream::count; ++stream) {
        if (pointers_[stream]) emit_.add(*pointers_[stream], field(&Arguments::plane_pitches, stream));
      }
    });
  }

 private:
  [[nodiscard]] isa::Address field(Offsets Arguments::* list, int stream) const {
    return emit_.argument(list) + stream * Index{sizeof(Index)};
  }

  /// Leaves the pointers as it found them, as `emit_axis` does.
  void emit_plane(std::span<const Loop> short_loops) {
    if (short_loops.empty()) {
      emit_axis(spec_.rows, &Arguments::rows, [&](int rows) {
        emit_axis(spec_.columns, &Arguments::columns,
                  [&](int columns) { emit_tile(rows * static_cast<int>(spec_.inner_rows.extent), columns); });
      });
      return;
    }
    const Loop& loop = short_loops.front();
    emit_.repeat_outer(emit_.constant(loop.extent), [&] {
      emit_plane(short_loops.subspan(1));
      advance(loop.pitches, 1);
    });
    advance(loop.pitches, -loop.extent);
  }

  void advance(const Offsets& pitches, Index iterations) {
    for (int stream = 0; stream < Stream::count; ++stream) {
      if (pointers_[stream]) emit_.add(*pointers_[stream], pitches[stream] * iterations);
    }
  }

  /// Leaves the pointers as it found them.
  void emit_axis(const TileAxis& axis, Index Arguments::* count, FunctionRef<void(int)> body) {
    if (axis.size == 0) {
      body(axis.tail);
      return;
    }
    std::vector<Scalar> moving;
    for (int stream = 0; stream < Stream::count; ++stream) {
      if (axis.pitches[stream] != 0) moving.push_back(*pointers_[stream]);
    }
    emit_.preserving(moving, [&] {
      const auto remaining = emit_.scalar(count);
      emit_.consume(remaining, axis.size, [&] {
        body(axis.size);
        advance(axis.pitches, axis.size);
      });
      if (axis.tail > 0) emit_.if_equal(remaining, axis.tail, [&] { body(axis.tail); });
    });
  }

  void emit_tile(int rows, int columns) {
    if (spec_.columns_ahead > 0) fetch(spec_.transposed_stream(), spec_.columns, columns, spec_.columns_ahead);
    if (spec_.rows_ahead > 0) fetch(spec_.other_stream(), spec_.rows, rows, spec_.rows_ahead);
    if (spec_.block_bytes > 0 && !copies_whole_blocks()) zero_blocks(rows, columns);
    if (spec_.is_padding) {
      zero_tile(rows, columns);
    } else if (spec_.copies_bytes && spec_.dst_access == Access::transposed) {
      transpose_bytes(rows, columns);
    } else if (spec_.copies_bytes) {
      copy_bytes(rows, columns * size_of(spec_.conversion.dst_type));
    } else if (spec_.src_access == Access::transposed) {
      transpose_then_convert(rows, columns);
    } else if (spec_.dst_access == Access::transposed) {
      convert_then_transpose(rows, columns);
    } else if (keeps_packed_order(columns)) {
      convert_bytes();
    } else {
      convert_group(rows, columns);
    }
  }

  /// For each of so many runs along the axis, or for each line if they share those.
  void fetch(int stream, const TileAxis& axis, int runs, Index ahead) {
    const Index pitch = axis.pitches[stream];
    const Index runs_in_a_line = cache_line / std::clamp<Index>(std::abs(pitch), 1, cache_line);
    for (Index run = 0; run < runs; run += runs_in_a_line) emit_.prefetch(at(*pointers_[stream], run * pitch + ahead));
  }

  /// A partial load leaves the zeros in the register.
  [[nodiscard]] bool copies_whole_blocks() const {
    return spec_.copies_bytes && spec_.dst_access == Access::by_row && spec_.block_bytes > 0 &&
           spec_.block_bytes <= emit_.vector_bytes();
  }

  void zero_blocks(int rows, int columns) {
    const bool has_contiguous_columns = spec_.rows.pitches[Stream::dst] == size_of(spec_.conversion.dst_type);
    zero_runs(has_contiguous_columns ? 1 : rows, has_contiguous_rows() ? 1 : columns, spec_.block_bytes);
  }

  void zero_tile(int rows, int columns) {
    const int bytes = size_of(spec_.conversion.dst_type);
    has_contiguous_rows() ? zero_runs(rows, 1, columns * bytes) : zero_runs(rows, columns, bytes);
  }

  [[nodiscard]] bool has_contiguous_rows() const {
    return spec_.columns.pitches[Stream::dst] == size_of(spec_.conversion.dst_type);
  }

  /// A run starts at each of these elements. Its last store overlaps the one before, and so needs no pieces.
  void zero_runs(int rows, int columns, int bytes) {
    const auto zeros = emit_.vector();
    emit_.zero(zeros);
    const int step = std::min(emit_.vector_bytes(), static_cast<int>(std::bit_floor<unsigned>(bytes)));
    for (int run = 0; run < rows * columns; ++run) {
      const isa::Address start = dst().address_of(run / columns, run % columns);
      for (int offset = 0; offset < bytes; offset += step)
        emit_.store_partial(start + std::min(offset, bytes - step), zeros, step);
    }
  }

  void copy_bytes(int rows, int row_bytes) {
    const auto value = emit_.vector();
    for (int row = 0; row < rows; ++row) {
      for (int offset = 0; offset < row_bytes; offset += emit_.vector_bytes()) {
        // The last vector of a row overlaps its neighbour, which does no harm to a copy.
        const int bytes = std::min(emit_.vector_bytes(), row_bytes);
        const int start = std::min(offset, row_bytes - bytes);
        emit_.load_partial(value, src().address_of(row, 0) + start, bytes);
        emit_.store_partial(dst().address_of(row, 0) + start, value, copies_whole_blocks() ? spec_.block_bytes : bytes);
      }
    }
  }

  /// Four rows interleave into four quarters, for the four runs of columns in each segment. There are registers for
  /// half of them at a time.
  void transpose_bytes(int rows, int columns) {
    using isa::Op;
    constexpr int half_segment = isa::segment_bytes / 2;
    for (int first_column = 0; first_column < std::min(columns, isa::segment_bytes); first_column += half_segment) {
      const std::array quarters{emit_.vectors(4), emit_.vectors(4)};
      for (int first = 0; first < rows; first += 4) {
        const isa::Vectors values = emit_.vectors(4);
        for (int row = first; row < std::min(first + 4, rows); ++row) {
          emit_.load_partial(values[row - first], src().address_of(row, 0), columns);
        }
        const Op pair_up = first_column == 0 ? Op::interleave_low_8 : Op::interleave_high_8;
        emit_.apply(pair_up, values[0], values[1]);
        emit_.apply(pair_up, values[2], values[3]);
        emit_.apply(Op::interleave_low_16, quarters[0][first / 4], values[0], values[2]);
        emit_.apply(Op::interleave_high_16, quarters[1][first / 4], values[0], values[2]);
      }
      dst().store_quarters(quarters[0], rows, columns, first_column, isa::segment_bytes);
      dst().store_quarters(quarters[1], rows, columns, first_column + 4, isa::segment_bytes);
    }
  }

  /// Whether a tile is one vector of bytes on both sides, which all take the same values, in any order.
  [[nodiscard]] bool keeps_packed_order(int columns) const {
    Offsets bytes_alone{};
    bytes_alone[Stream::src] = bytes_alone[Stream::dst] = 1;
    // Widening loads are as fast for s8, and where no segments need reordering.
    return spec_.conversion.src_type == DataType::u8 && emit_.segments() > 1 && columns == emit_.vector_bytes() &&
           spec_.columns.pitches == bytes_alone && !spec_.conversion.sum;
  }

  void convert_bytes() {
    const isa::Vectors values = emit_.vectors(4);
    emit_.load(values[0], src().address_of(0, 0));
    isa::unpack(emit_, values, spec_.conversion.src_type);
    convert(values, slots_of(0, 1, emit_.vector_bytes()));
    isa::pack(emit_, values, spec_.conversion.dst_type);
    emit_.store(dst().address_of(0, 0), values[0]);
  }

  void convert_group(int rows, int columns) {
    const std::vector<Slot> slots = slots_of(0, rows, columns);
    const isa::Vectors values = emit_.vectors(static_cast<int>(slots.size()));
    spec_.src_access == Access::interleaved ? src().load_interleaved(values, columns) : load_rows(values, slots);
    convert(values, slots);
    spec_.dst_access == Access::interleaved ? dst().store_interleaved(values, columns)
                                            : dst().store_rows(values, slots);
  }

  void transpose_then_convert(int rows, int columns) {
    const int segment_rows = 4 * src().rows_per_quarter();
    for (int first = 0; first < rows; first += segment_rows) {
      transpose_segment(first, std::min(first + segment_rows, rows), columns);
    }
  }

  /// The rows that one segment of each column holds.
  void transpose_segment(int first_row, int end_row, int columns) {
    constexpr int group = 4;
    const isa::Vectors registers = emit_.vectors(4);
    const auto quarters = src().load_quarters(registers, first_row, end_row, columns);
    for (int first = first_row; first < end_row; first += group) {
      const std::vector<Slot> slots = slots_of(first, std::min(first + group, end_row), columns);
      if (src().rows_per_quarter() == 1) {
        convert_and_store(std::span(quarters).first(slots.size()), slots);
        continue;
      }
      const isa::Vectors values = emit_.vectors(static_cast<int>(slots.size()));
      for (int index = 0; index < values.size(); ++index) {
        src().take_row(values[index], quarters, first - first_row + index);
      }
      convert_and_store(values, slots);
    }
  }

  void convert_and_store(isa::VectorSpan values, Slots slots) {
    convert(values, slots);
    dst().store_rows(values, slots);
  }

  void convert_then_transpose(int rows, int columns) {
    const isa::Vectors quarters = emit_.vectors(4);
    const int group = dst().rows_per_quarter();
    for (int first = 0; first < rows; first += group) {
      const std::vector<Slot> slots = slots_of(first, std::min(first + group, rows), columns);
      const isa::Vectors values = emit_.vectors(static_cast<int>(slots.size()));
      load_rows(values, slots);
      convert(values, slots);
      dst().make_quarter(quarters[first / group], values);
    }
    dst().store_quarters(quarters, rows, columns);
  }

  [[nodiscard]] std::vector<Slot> slots_of(int first_row, int end_row, int columns) const {
    std::vector<Slot> slots;
    for (int row = first_row; row < end_row; row += spec_.rows_per_vector) {
      for (int column = 0; column < columns; column += emit_.lanes()) {
        slots.push_back({.row = row,
                         .column = column,
                         .count = std::min(emit_.lanes(), columns - column),
                         .rows = std::min(spec_.rows_per_vector, end_row - row)});
      }
    }
    return slots;
  }

  void load_rows(const isa::Vectors& values, Slots slots) const {
    for (int index = 0; index < values.size(); ++index) src().load_row(values[index], slots[index]);
  }

  void convert(isa::VectorSpan values, Slots slots) {
    Converter(emit_, spec_.conversion, streams_, values, slots).convert();
  }

  [[nodiscard]] const TileAccess& src() const { return *streams_[Stream::src]; }
  [[nodiscard]] const TileAccess& dst() const { return *streams_[Stream::dst]; }

  Emitter& emit_;
  const Spec& spec_;
  std::array<std::optional<isa::Scoped<Scalar>>, Stream::count> pointers_;
  Streams streams_;
};

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  emit.function(Spec::planes, [&] { Generator(emit, spec).emit_planes(); });
  return emit.finish();
}

}  // namespace qkiln::reorder
