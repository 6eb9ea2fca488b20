#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "kernels/depthwise/band.h"

namespace qkiln::kernels::depthwise {
namespace {

using isa::Scalar;
using Arguments = MultiplyArguments;

class TileGenerator {
 public:
  explicit TileGenerator(const Band& band)
      : band_(band),
        emit_(band.emit),
        spec_(band.spec),
        format_(spec_.format),
        first_entry_(emit_.scalar(&Arguments::table)),
        dst_(emit_.variable(band.dst)),
        residual_(band.has_residual() ? emit_.variable(band.residual) : band.residual) {}

  void emit_line() {
    const UnpaddedEnds& ends = spec_.ends;
    const auto remaining = emit_.scalar(&Arguments::pixels);
    if_unpadded([&] {
      emit_unpadded({0, ends.opening});
      emit_.add(remaining, -ends.outputs());
    });
    const auto is_needed = [&](int pixels) { return (spec_.tile_widths >> pixels & 1U) != 0; };
    if (is_needed(spec_.tile_pixels)) {
      emit_.consume(remaining, spec_.tile_pixels, [&] { emit_tile(spec_.tile_pixels, all_columns); });
    }
    for (int pixels = 1; pixels < spec_.tile_pixels; ++pixels) {
      if (is_needed(pixels)) emit_.if_equal(remaining, pixels, [&] { emit_tile(pixels, all_columns); });
    }
    if_unpadded([&] { emit_unpadded({ends.opening, ends.outputs()}); });
  }

 private:
  static constexpr Range all_columns{0, INT64_MAX};

  /// A sweep, with pointers to the entries and the weights of its next step.
  struct Cursor {
    const Sweep& sweep;
    Scalar entries;
    Scalar weights;
  };

  /// Some of a sweep's, from the cursor on.
  struct Steps {
    Index count;
    Index taps;
    Range inside;  ///< Columns beyond these are left out.
  };

  void if_unpadded(FunctionRef<void()> body) const {
    if (spec_.ends.outputs() > 0) emit_.if_set(emit_.argument(&Arguments::src_zero_point), [] {}, body);
  }

  void emit_unpadded(Range outputs) {
    const UnpaddedEnds& ends = spec_.ends;
    const Index entries = spec_.entries_for(ends.outputs());
    for (Index first = outputs.begin; first < outputs.end; first += spec_.tile_pixels) {
      const Index start = first * spec_.stride;
      emit_tile(static_cast<int>(std::min<Index>(outputs.end - first, spec_.tile_pixels)),
                {ends.before - start, entries - ends.after - start});
    }
  }

  void emit_tile(int pixels, Range inside) {
    const Tile sums = band_.sums(pixels);
    band_.stage.load_bias(sums);
    emit_sweeps(sums, inside);
    if (spec_.stride <= 2) fetch_ahead(pixels * spec_.stride);
    emit_.add(first_entry_, pixels * spec_.stride * entry_bytes);
    band_.finish(sums, dst_, residual_);
  }

  /// Asks for the band's part of what the next line will read at so many columns, from the tile's first on.
  void fetch_ahead(Index columns) const {
    if (spec_.rows_ahead[0] == 0) return;
    emit_.if_set(emit_.argument(&Arguments::fetches_ahead), [&] {
      const auto channel = emit_.scalar(band_.first_channel);
      for (const int row : spec_.rows_ahead) {
        for (Index column = 0; row > 0 && column < columns; ++column) {
          const auto pixel = emit_.scalar(at(first_entry_, row * spec_.table_pitch + column * entry_bytes));
          band_.fetch({.base = pixel, .index = channel});
        }
      }
    });
  }

  void emit_sweeps(const Tile& sums, Range inside) {
    const isa::DotProduct dot(emit_, format_.operands);
    isa::Invariants invariants(emit_, {.vectors = CellMaker::ample_registers});
    band_.hold_sign_bits(invariants);
    const auto skip = emit_.scalar(&Arguments::skips);
    const auto entries = emit_.copy_of(first_entry_);
    const auto weights = emit_.copy_of(band_.weights);
    emit_.add(weights, band_.offset_of(format_.first_sweep_index()));
    for (const Sweep& sweep : format_.sweeps) {
      const auto emit_one = [&] {
        emit_.if_set(
            at(skip), [&] { band_.add_skipped(sums, at(weights)); },
            [&] { emit_sweep(sums, dot, {sweep, entries, weights}, inside); });
        if (&sweep == &format_.sweeps.back()) return;
        emit_.add(skip, Index{sizeof(std::int32_t)});
        emit_.add(entries, sweep.rows * spec_.table_pitch);
        emit_.add(weights, band_.offset_of(format_.sweep_size(sweep)));
      };
      if (sweep.count == 1) emit_one();
      if (sweep.count > 1) emit_.repeat_outer(emit_.constant(sweep.count), emit_one);
    }
  }

  /// Long rows loop over chunks of steps.
  void emit_sweep(const Tile& sums, const isa::DotProduct& dot, const Cursor& cursor, Range inside) {
    const Sweep& sweep = cursor.sweep;
    const Index chunk = std::max(emit_.target().tuning.depthwise.most_unrolled_steps / format_.channel_steps(), 4);
    // A single round would save no code.
    const Index rounds = sweep.steps <= 2 * chunk ? 0 : (sweep.steps - 1) / chunk;
    const Index chunk_taps = chunk * sweep.columns;
    const auto move_by = [&](Index chunks) {
      emit_.add(cursor.entries, chunks * chunk_taps * entry_bytes);
      emit_.add(cursor.weights, chunks * band_.offset_of(chunk * sweep.shifts * format_.channel_steps()));
    };
    if (rounds > 0) {
      emit_.repeat_outer(emit_.constant(rounds), [&] {
        emit_steps(sums, dot, cursor, {chunk, chunk_taps, all_columns});
        move_by(1);
      });
    }
    const Index done = rounds * chunk_taps;
    emit_steps(sums, dot, cursor,
               {sweep.steps - rounds * chunk, format_.taps - done, {inside.begin - done, inside.end - done}});
    move_by(-rounds);
  }

  /// The pixels of a cell, whose first has this entry. It overwrites `pointer`.
  [[nodiscard]] PixelAt cell_pixels(const Sweep& sweep, const isa::Address& entry, Scalar pointer) const {
    return [this, entry, pointer, pitch = sweep.rows > 1 ? spec_.table_pitch : entry_bytes](int pixel) {
      emit_.load(pointer, entry + pixel * pitch);
      return at(pointer);
    };
  }

  /// Columns whose cells are in registers together, so that they share the loads of their weights.
  struct Batch {
    struct Use {
      int pixel;
      std::size_t column;
      bool is_last;  ///< Of that column.
    };

    std::vector<Column> columns;
    std::map<Index, std::vector<Use>> uses_by_weights;  ///< By the index of the first channel step.
  };

  [[nodiscard]] std::vector<Batch> batches_of(const Cursor& cursor, int pixels, const Steps& steps, int size,
                                              Scalar pointer) const {
    const Sweep& sweep = cursor.sweep;
    // Columns that lie a stride apart meet the same weights, so they go together.
    const auto in_order = [period = size > 1 ? spec_.stride : 1](Index a, Index b) {
      return std::pair(a % period, a) < std::pair(b % period, b);
    };
    std::map<Index, std::map<Index, int>, decltype(in_order)> pixels_by_column_and_weights(in_order);
    for (int pixel = 0; pixel < pixels; ++pixel) {
      const Index start = pixel * spec_.stride;
      for (Index step = 0; step < steps.count; ++step) {
        pixels_by_column_and_weights[sweep.column_of(start, step)]
                                    [format_.weight_index(sweep, step, start % sweep.shifts)] = pixel;
      }
    }
    const Index entries = (pixels - 1) * spec_.stride + steps.taps;
    std::vector<Batch> batches;
    for (const auto& [column, readers] : pixels_by_column_and_weights) {
      if (column + sweep.columns <= steps.inside.begin || column >= steps.inside.end) continue;
      if (batches.empty() || std::ssize(batches.back().columns) == size) batches.emplace_back();
      Batch& batch = batches.back();
      for (const auto& [index, pixel] : readers) {
        batch.uses_by_weights[index].push_back({pixel, batch.columns.size(), index == readers.rbegin()->first});
      }
      const auto count = static_cast<int>(sweep.rows * std::min<Index>(entries - column, sweep.columns));
      batch.columns.push_back({cell_pixels(sweep, at(cursor.entries, column * entry_bytes), pointer), count});
    }
    return batches;
  }

  void emit_steps(const Tile& sums, const isa::DotProduct& dot, const Cursor& cursor, const Steps& steps) {
    const auto pointer = emit_.scalar();
    for (int first_vector = 0; first_vector < sums.vectors();) {
      const CellMaker maker = band_.cell_maker(first_vector);
      for (const Batch& batch : batches_of(cursor, sums.pixels(), steps, maker.most_columns(), pointer)) {
        maker.make(batch.columns, [&](isa::VectorSpan cells, int channel_step, int v, bool is_last) {
          for (const auto& [index, uses] : batch.uses_by_weights) {
            isa::Operand weights = at(cursor.weights, band_.offset_of(index + channel_step, v));
            const isa::Vectors held = emit_.vectors(uses.size() > 1 ? 1 : 0);
            if (held.size() > 0) {
              emit_.move(held[0], weights);
              weights = held[0];
            }
            for (const Batch::Use& use : uses) {
              dot.accumulate(sums(use.pixel, v), cells[use.column], weights, is_last && use.is_last);
            }
          }
        });
      }
      first_vector += maker.vectors();
    }
  }

  const Band& band_;
  isa::Emitter& emit_;
  const MultiplySpec& spec_;
  const Format& format_;
  isa::Scoped<Scalar> first_entry_;  ///< The tile's.
  // The sweeps need all other scalar registers, so these are variables.
  isa::Address dst_;
  isa::Address residual_;
};

}  // namespace

void emit_tiles(const Band& band) { TileGenerator(band).emit_line(); }

}  // namespace qkiln::kernels::depthwise
