#include "kernels/dense/multiply.h"

namespace qkiln::kernels::dense {
namespace {

using isa::Op;
using isa::Scalar;
using Arguments = MultiplyArguments;

class MultiplyGenerator {
 public:
  MultiplyGenerator(isa::Emitter& emit, const MultiplySpec& spec)
      : emit_(emit),
        spec_(spec),
        layout_(spec.layout),
        src_(emit.scalar(&Arguments::src)),
        dst_(emit.scalar(&Arguments::dst)),
        dst_pitch_(emit.scalar(&Arguments::dst_pitch)),
        shared_values_(emit.scalar(&Arguments::shared_values)) {}

  /// Tiles halve in height towards the end, so the number of pixels can stay out of the spec.
  void emit_pixels() {
    const auto remaining = emit_.scalar(&Arguments::pixels);
    const int vectors = ceil_div(spec_.channels, emit_.lanes());
    for (int pixels = tile_pixels(emit_.target(), layout_.operands, vectors); pixels > 0; pixels /= 2) {
      emit_.consume(remaining, pixels, [&] {
        if (layout_.window_sums) emit_window_sums(pixels);
        emit_panels(pixels);
        emit_.add(src_, pixels * spec_.pixel_pitch);
        emit_.add_multiple(dst_, dst_pitch_, pixels);
      });
    }
  }

 private:
  void emit_panels(int pixels) {
    const auto weights = emit_.scalar(&Arguments::weights);
    const auto steps = layout_.listed ? emit_.scalar(&Arguments::steps) : emit_.scalar(&Arguments::run_offsets);
    const auto channel_values = emit_.scalar(&Arguments::channel_values);
    const auto panel_dst = emit_.copy_of(dst_);
    const OutputStage output(emit_, spec_.output, channel_values, shared_values_);
    emit_.repeat(isa::Emitter::argument(&Arguments::panels), [&] {
      const SumTile sums(emit_, pixels, spec_.channels);
      spec_.has_bias ? output.load_bias(sums) : clear(sums);
      if (layout_.window_sums) add_window_sums(sums, weights);
      layout_.listed ? emit_listed_steps(sums, weights, steps) : emit_runs(sums, weights, steps);
      output.store(sums, emit_.copy_of(panel_dst), dst_pitch_);
      output.advance(sums);
      emit_.add(panel_dst, spec_.channels * size_of(spec_.output.type));
    });
  }

  void emit_listed_steps(const SumTile& sums, Scalar weights, Scalar steps) {
    const isa::DotProduct dot(emit_, layout_.operands);
    const auto source = emit_.scalar();
    const auto read_offset = [&] {
      emit_.load_i32(source, at(steps));
      emit_.add(steps, Index{sizeof(std::int32_t)});
    };
    read_offset();
    emit_.repeat_until_negative(source, [&] {
      // Adding once is faster than an index in every broadcast.
      emit_.add(source, src_);
      emit_step(sums, dot, at(source), at(weights));
      emit_.add(weights, step_bytes(sums));
      read_offset();
    });
  }

  void emit_runs(const SumTile& sums, Scalar weights, Scalar run_offsets) {
    const isa::DotProduct dot(emit_, layout_.operands);
    if (layout_.runs == 1) {
      emit_run(sums, dot, emit_.copy_of(src_), weights);
      return;
    }
    const auto next_offset = emit_.copy_of(run_offsets);
    emit_.repeat(layout_.runs, [&] {
      const auto source = emit_.scalar(at(next_offset));
      emit_.add(source, src_);
      emit_.add(next_offset, Index{sizeof(Index)});
      emit_run(sums, dot, source, weights);
    });
  }

  void emit_run(const SumTile& sums, const isa::DotProduct& dot, Scalar source, Scalar weights) {
    // Unrolling only has to hide the loop's own instructions, and short code is quick to generate.
    const Index unroll = sums.pixels() * sums.vectors() >= 16 ? 1 : 2;
    const Index rounds = layout_.run_bytes / Layout::step_bytes / unroll;
    const auto emit_steps = [&](Index first, Index count) {
      for (Index step = 0; step < count; ++step) {
        const Index offset = layout_.step_offset(first + step) - first * Layout::step_bytes;
        emit_step(sums, dot, at(source, offset), at(weights, step * step_bytes(sums)));
      }
      emit_.add(weights, count * step_bytes(sums));
    };
    emit_.repeat(rounds, [&] {
      emit_steps(0, unroll);
      emit_.add(source, unroll * Layout::step_bytes);
    });
    emit_steps(rounds * unroll, layout_.steps_per_run() - rounds * unroll);
  }

  void emit_step(const SumTile& sums, const isa::DotProduct& dot, const isa::Address& source,
                 const isa::Address& weights) {
    const isa::Vectors panel = emit_.vectors(sums.vectors());
    const auto values = emit_.vector();
    for (int v = 0; v < panel.size(); ++v) emit_.load(panel[v], weights + v * emit_.vector_bytes());
    for (int pixel = 0; pixel < sums.pixels(); ++pixel) {
      emit_.broadcast_32(values, source + pixel * spec_.pixel_pitch);
      for (int v = 0; v < panel.size(); ++v) dot.accumulate(sums(pixel, v), values, panel[v], v + 1 == panel.size());
    }
  }

  void emit_window_sums(int pixels) {
    const SumTile sums(emit_, pixels, 1);
    clear(sums);
    emit_runs(sums, emit_.scalar(&Arguments::ones), emit_.scalar(&Arguments::run_offsets));
    for (int pixel = 0; pixel < pixels; ++pixel)
      emit_.store_partial(window_sum(pixel), sums(pixel, 0), sizeof(std::int32_t));
  }

  void add_window_sums(const SumTile& sums, Scalar weights) {
    const auto window = emit_.vector();
    const auto product = emit_.vector();
    for (int pixel = 0; pixel < sums.pixels(); ++pixel) {
      emit_.broadcast_32(window, window_sum(pixel));
      for (int v = 0; v < sums.vectors(); ++v) {
        emit_.apply(Op::multiply_i32, product, window, at(weights, v * emit_.vector_bytes()));
        emit_.apply(Op::add_i32, sums(pixel, v), product);
      }
    }
    emit_.add(weights, step_bytes(sums));
  }

  void clear(const SumTile& sums) {
    for (const isa::Vector sum : sums.all()) emit_.zero(sum);
  }

  static isa::Address window_sum(int pixel) {
    return isa::Emitter::argument(&Arguments::window_sums) + pixel * Index{sizeof(std::int32_t)};
  }
  [[nodiscard]] Index step_bytes(const SumTile& sums) const { return sums.vectors() * emit_.vector_bytes(); }

  isa::Emitter& emit_;
  const MultiplySpec& spec_;
  const Layout& layout_;
  isa::Scoped<Scalar> src_;
  isa::Scoped<Scalar> dst_;
  isa::Scoped<Scalar> dst_pitch_;
  isa::Scoped<Scalar> shared_values_;
};

}  // namespace

void emit_multiply(isa::Emitter& emit, const MultiplySpec& spec) {
  emit.function([&] {
    if (spec.channels > 0) MultiplyGenerator(emit, spec).emit_pixels();
  });
}

}  // namespace qkiln::kernels::dense
