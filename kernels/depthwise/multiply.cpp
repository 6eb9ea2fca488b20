#include "kernels/depthwise/multiply.h"

#include <algorithm>
#include <vector>

namespace qkiln::kernels::depthwise {
namespace {

using isa::Emitter;
using isa::Scalar;
using Arguments = MultiplyArguments;

class MultiplyGenerator {
 public:
  MultiplyGenerator(Emitter& emit, const MultiplySpec& spec)
      : emit_(emit),
        spec_(spec),
        format_(spec.format),
        cell_pitch_(format_.cell_pitch(emit.target())),
        staged_(emit.scalar(&Arguments::staged)),
        dst_(emit.scalar(&Arguments::dst)),
        residual_(emit.scalar(&Arguments::residual)),
        stage_(emit, spec.output, emit.argument(&Arguments::stage)) {}

  void emit_rows() {
    std::vector<Scalar> pointers{staged_, dst_};
    if (has_residual()) pointers.push_back(residual_);
    emit_.repeat(emit_.argument(&Arguments::rows), [&] {
      emit_.preserving(pointers, [&] { emit_row(); });
      emit_.add(staged_, emit_.argument(&Arguments::staged_row_pitch));
      emit_.add(dst_, emit_.argument(&Arguments::dst_row_pitch));
      if (has_residual()) emit_.add(residual_, emit_.argument(&Arguments::residual_row_pitch));
    });
  }

 private:
  [[nodiscard]] bool has_residual() const { return spec_.output.residual != ResidualRole::none; }

  void emit_row() {
    const auto remaining = emit_.scalar(&Arguments::pixels);
    const auto is_needed = [&](int pixels) { return (spec_.tile_widths >> pixels & 1U) != 0; };
    if (is_needed(spec_.tile_pixels)) {
      emit_.consume(remaining, spec_.tile_pixels, [&] {
        emit_tile(spec_.tile_pixels);
        emit_.add(staged_, format_.cell_of(spec_.tile_pixels, 0) * cell_pitch_);
      });
    }
    for (int pixels = 1; pixels < spec_.tile_pixels; ++pixels) {
      if (is_needed(pixels)) emit_.if_equal(remaining, pixels, [&] { emit_tile(pixels); });
    }
  }

  void emit_tile(int pixels) {
    const Tile sums(emit_, pixels, spec_.channels);
    stage_.load_bias(sums);
    emit_filter(sums);
    const PixelAt dst = walk_pixels(emit_, dst_, emit_.argument(&Arguments::dst_pitch));
    const PixelAt residual = walk_pixels(emit_, residual_, emit_.argument(&Arguments::residual_pitch));
    stage_.finish(sums, dst, residual);
    // The next tile starts where these stop.
    dst(pixels);
    if (has_residual()) residual(pixels);
  }

  void emit_filter(const Tile& sums) {
    const isa::DotProduct dot(emit_, format_.operands);
    const auto cells = emit_.copy_of(staged_);
    const auto weights = emit_.scalar(&Arguments::weights);
    const Index plane_steps = format_.row_taps * format_.tap_steps() * format_.channel_steps;
    const bool unrolls = format_.plane_taps > 1 && plane_steps <= emit_.target().tuning.depthwise.most_unrolled_steps;
    const Index unroll = unrolls ? format_.row_taps : 1;
    emit_.repeat(format_.plane_taps, [&] {
      emit_.repeat(format_.row_taps / unroll, [&] {
        for (Index row = 0; row < unroll; ++row) {
          emit_filter_row(sums, dot, cells, weights);
          emit_.add(cells, emit_.argument(&Arguments::filter_row_pitch));
        }
      });
      if (format_.plane_taps > 1) emit_.add(cells, emit_.argument(&Arguments::filter_plane_gap));
    });
  }

  /// The row is cut into chunks of tap steps whose weights fit in registers. Long rows loop over them.
  void emit_filter_row(const Tile& sums, const isa::DotProduct& dot, Scalar cells, Scalar weights) {
    const Index steps = format_.tap_steps();
    const Index chunk = even_block(steps, (emit_.free_vectors() - 1) / format_.shifts());
    const Index chunk_bytes = format_.cell_of(0, chunk) * cell_pitch_;
    const auto emit_steps = [&](Index count) {
      for (Index first = 0; first < count; first += chunk) {
        emit_chunk(sums, dot, cells, weights, {first, std::min(first + chunk, count)});
      }
      emit_.add(weights, format_.weight_index(count, 0, 0) * sums.vectors() * emit_.vector_bytes());
    };
    const Index rounds = steps > 3 * chunk ? steps / chunk : 0;
    emit_.repeat(rounds, [&] {
      emit_steps(chunk);
      emit_.add(cells, chunk_bytes);
    });
    emit_steps(steps - rounds * chunk);
    emit_.add(cells, -rounds * chunk_bytes);
  }

  /// Loads each cell once, and feeds it to every output that needs it.
  void emit_chunk(const Tile& sums, const isa::DotProduct& dot, Scalar cells, Scalar weights, Range steps) {
    const int shifts = format_.shifts();
    const isa::Vectors held = emit_.vectors(static_cast<int>(steps.size()) * shifts);
    const auto values = emit_.vector();
    const auto held_for = [&](Index step, int shift) {
      return held[static_cast<int>(step - steps.begin) * shifts + shift];
    };

    struct Use {
      Index cell;
      int pixel;
      Index step;
      auto operator<=>(const Use&) const = default;
    };
    std::vector<Use> uses;
    for (int pixel = 0; pixel < sums.pixels(); ++pixel) {
      for (Index step = steps.begin; step < steps.end; ++step)
        uses.push_back({format_.cell_of(pixel, step), pixel, step});
    }
    std::ranges::sort(uses);

    for (int channel_step = 0; channel_step < format_.channel_steps; ++channel_step) {
      for (int v = 0; v < sums.vectors(); ++v) {
        for (int pixel = 0; pixel < std::min(shifts, sums.pixels()); ++pixel) {
          for (Index step = steps.begin; step < steps.end; ++step) {
            const Index index = format_.weight_index(step, channel_step, format_.shift_of(pixel)) * sums.vectors() + v;
            emit_.load(held_for(step, format_.shift_of(pixel)), at(weights, index * emit_.vector_bytes()));
          }
        }
        const Index within_cell = format_.cell_offset(emit_.target(), channel_step, v);
        for (auto use = uses.begin(); use != uses.end(); ++use) {
          if (use == uses.begin() || use[-1].cell != use->cell)
            load_cell(values, at(cells, use->cell * cell_pitch_ + within_cell));
          dot.accumulate(sums(use->pixel, v), values, held_for(use->step, format_.shift_of(use->pixel)),
                         use + 1 == uses.end() || use[1].cell != use->cell);
        }
      }
    }
  }

  void load_cell(isa::Vector values, const isa::Address& from) {
    format_.staging == Staging::pairs ? emit_.load_widened(values, from, DataType::u8, 2, 2 * emit_.lanes())
                                      : emit_.load(values, from);
  }

  Emitter& emit_;
  const MultiplySpec& spec_;
  const Format& format_;
  Index cell_pitch_;
  isa::Scoped<Scalar> staged_;
  isa::Scoped<Scalar> dst_;
  isa::Scoped<Scalar> residual_;
  OutputStage stage_;
};

}  // namespace

void emit_multiply(Emitter& emit, isa::Entry<MultiplyArguments> entry, const MultiplySpec& spec) {
  emit.function(entry, [&] { MultiplyGenerator(emit, spec).emit_rows(); });
}

}  // namespace qkiln::kernels::depthwise
