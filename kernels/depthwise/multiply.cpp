#include "kernels/depthwise/multiply.h"

#include <algorithm>
#include <array>

#include "kernels/output/stage.h"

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
        layout_(spec.layout),
        cell_bytes_(layout_.cell_bytes(emit.target())),
        staged_(emit.scalar(&Arguments::staged)),
        dst_(emit.scalar(&Arguments::dst)),
        dst_pitch_(emit.scalar(&Arguments::dst_pitch)),
        channel_values_(emit.scalar(&Arguments::channel_values)),
        shared_values_(emit.scalar(&Arguments::shared_values)),
        output_(emit, spec.output, channel_values_, shared_values_) {}

  void emit_rows() {
    emit_.repeat(Emitter::argument(&Arguments::rows), [&] {
      emit_.preserving(std::array<Scalar, 2>{staged_, dst_}, [&] { emit_row(); });
      emit_.add(staged_, Emitter::argument(&Arguments::staged_row_step));
      emit_.add(dst_, Emitter::argument(&Arguments::dst_row_step));
    });
  }

 private:
  void emit_row() {
    const auto remaining = emit_.scalar(&Arguments::pixels);
    const auto is_needed = [&](int pixels) { return (spec_.tile_widths >> pixels & 1U) != 0; };
    if (is_needed(spec_.tile_pixels)) {
      emit_.consume(remaining, spec_.tile_pixels, [&] {
        emit_tile(spec_.tile_pixels);
        emit_.add(staged_, layout_.cell_of(spec_.tile_pixels, 0) * cell_bytes_);
      });
    }
    for (int pixels = 1; pixels < spec_.tile_pixels; ++pixels) {
      if (is_needed(pixels)) emit_.if_equal(remaining, pixels, [&] { emit_tile(pixels); });
    }
  }

  void emit_tile(int pixels) {
    const SumTile sums(emit_, pixels, spec_.channels);
    output_.load_bias(sums);
    emit_filter(sums);
    output_.store(sums, dst_, dst_pitch_);
  }

  void emit_filter(const SumTile& sums) {
    const isa::DotProduct dot(emit_, layout_.operands);
    const auto cells = emit_.copy_of(staged_);
    const auto weights = emit_.scalar(&Arguments::weights);
    // Two nested loops over short rows spend too much on their own branches.
    const bool unrolls = layout_.plane_taps > 1 && layout_.row_taps * layout_.tap_steps() * layout_.channel_steps <= 6;
    const Index unroll = unrolls ? layout_.row_taps : 1;
    emit_.repeat(layout_.plane_taps, [&] {
      emit_.repeat(layout_.row_taps / unroll, [&] {
        for (Index row = 0; row < unroll; ++row) {
          emit_filter_row(sums, dot, cells, weights);
          emit_.add(cells, Emitter::argument(&Arguments::filter_row_step));
        }
      });
      if (layout_.plane_taps > 1) emit_.add(cells, Emitter::argument(&Arguments::filter_plane_gap));
    });
  }

  /// The row is cut into chunks of tap steps whose weights fit in registers. Long rows loop over them.
  void emit_filter_row(const SumTile& sums, const isa::DotProduct& dot, Scalar cells, Scalar weights) {
    const Index steps = layout_.tap_steps();
    const Index chunk = even_block(steps, (emit_.free_vectors() - 1) / layout_.phases());
    const Index chunk_bytes = layout_.cell_of(0, chunk) * cell_bytes_;
    const auto emit_steps = [&](Index count) {
      for (Index first = 0; first < count; first += chunk) {
        emit_chunk(sums, dot, cells, weights, {first, std::min(first + chunk, count)});
      }
      emit_.add(weights, layout_.weight_index(count, 0, 0) * sums.vectors() * emit_.vector_bytes());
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
  void emit_chunk(const SumTile& sums, const isa::DotProduct& dot, Scalar cells, Scalar weights, Range steps) {
    const int phases = layout_.phases();
    const isa::Vectors held = emit_.vectors(static_cast<int>(steps.size()) * phases);
    const auto values = emit_.vector();
    const auto held_for = [&](Index step, int phase) {
      return held[static_cast<int>(step - steps.begin) * phases + phase];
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
        uses.push_back({layout_.cell_of(pixel, step), pixel, step});
    }
    std::ranges::sort(uses);

    for (int channel_step = 0; channel_step < layout_.channel_steps; ++channel_step) {
      for (int v = 0; v < sums.vectors(); ++v) {
        for (int pixel = 0; pixel < std::min(phases, sums.pixels()); ++pixel) {
          for (Index step = steps.begin; step < steps.end; ++step) {
            const Index index = layout_.weight_index(step, channel_step, layout_.phase_of(pixel)) * sums.vectors() + v;
            emit_.load(held_for(step, layout_.phase_of(pixel)), at(weights, index * emit_.vector_bytes()));
          }
        }
        const Index within_cell = layout_.offset_in_cell(emit_.target(), channel_step, v);
        for (auto use = uses.begin(); use != uses.end(); ++use) {
          if (use == uses.begin() || use[-1].cell != use->cell)
            load_cell(values, at(cells, use->cell * cell_bytes_ + within_cell));
          dot.accumulate(sums(use->pixel, v), values, held_for(use->step, layout_.phase_of(use->pixel)),
                         use + 1 == uses.end() || use[1].cell != use->cell);
        }
      }
    }
  }

  void load_cell(isa::Vector values, const isa::Address& from) {
    layout_.is_compact() ? emit_.load_widened(values, from, DataType::u8, 2, 2 * emit_.lanes())
                         : emit_.load(values, from);
  }

  Emitter& emit_;
  const MultiplySpec& spec_;
  const Layout& layout_;
  Index cell_bytes_;
  isa::Scoped<Scalar> staged_;
  isa::Scoped<Scalar> dst_;
  isa::Scoped<Scalar> dst_pitch_;
  isa::Scoped<Scalar> channel_values_;
  isa::Scoped<Scalar> shared_values_;
  OutputStage output_;
};

}  // namespace

void emit_multiply(Emitter& emit, const MultiplySpec& spec) {
  emit.function([&] {
    if (spec.channels > 0) MultiplyGenerator(emit, spec).emit_rows();
  });
}

}  // namespace qkiln::kernels::depthwise
