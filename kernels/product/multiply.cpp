#include "kernels/product/multiply.h"

#include <array>

namespace qkiln::kernels::product {
namespace {

using isa::Address;
using isa::Op;
using isa::Scalar;
using Arguments = MultiplyArguments;

constexpr Index int32_bytes = sizeof(std::int32_t);

/// About half. Below 6 comes 4, which is what powers of two and even squares leave over; they never leave 3.
int lower_height(int pixels) { return pixels == 6 ? 4 : ceil_div(pixels, 2); }

class MultiplyGenerator {
 public:
  MultiplyGenerator(isa::Emitter& emit, const MultiplySpec& spec)
      : emit_(emit),
        spec_(spec),
        format_(spec.format),
        output_(spec.output.value_or(OutputSpec{})),
        src_(emit.scalar(&Arguments::src)),
        dst_(lists_outputs() ? emit.scalar(&Arguments::outputs) : emit.scalar(&Arguments::dst)),
        fetcher_(emit, spec.streams_weights,
                 spec.fetches_ahead ? std::optional(emit.argument(&Arguments::ahead)) : std::nullopt) {
    if (output_.has_residual() && !lists_outputs()) residual_.emplace(emit.scalar(&Arguments::residual));
    if (output_.scales_rows) row_sources_.emplace(emit.scalar(&Arguments::row_sources));
    if (spec.batch) weights_.emplace(emit.scalar(&Arguments::weights));
    if (format_.arithmetic == Arithmetic::shifted) row_sums_.emplace(emit, format_, whole_tile_);
  }

  void emit_batch() {
    if (!spec_.batch || !weights_) {
      emit_pixels();
      return;
    }
    emit_.repeat(emit_.argument(&Arguments::batch), [&] {
      emit_.preserving(std::to_array<Scalar>({src_, dst_}), [&] { emit_pixels(); });
      emit_.add(src_, spec_.batch->src);
      emit_.add(dst_, spec_.batch->dst);
      emit_.add(*weights_, emit_.argument(&Arguments::weights_pitch));
    });
  }

 private:
  /// Emits `count` steps of a run, from number `first` on, with `source` at that step's place.
  using Steps = FunctionRef<void(Scalar source, Index first, Index count)>;

  [[nodiscard]] bool lists_outputs() const { return spec_.task != Task::multiply; }

  /// There is code for several heights of tile, so that the number of pixels can stay out of the spec.
  void emit_pixels() {
    const auto remaining = emit_.scalar(&Arguments::pixels);
    if_ends_in_three(remaining, [&] { emit_.add(remaining, -3); });
    for (int pixels = whole_tile_, half = pixels; pixels > 0; --pixels) {
      if (pixels != half && (spec_.extra_heights >> pixels & 1U) == 0) continue;
      if (pixels == half) half = lower_height(half);
      emit_.consume(remaining, pixels, [&] { emit_tile(pixels); });
    }
    if_ends_in_three(remaining, [&] { emit_tile(3); });
  }

  /// With fused products, a tile of one pixel takes as long as one of two or three. So where the other heights are 2, 4
  /// and 6, an odd count ends in three: 7 pixels are 4 + 3, and 49 are 7 * 6 + 4 + 3. It may reload `count`.
  void if_ends_in_three(Scalar count, FunctionRef<void()> body) {
    const bool has_even_heights =
        (whole_tile_ == 4 || whole_tile_ == 6) && spec_.extra_heights % (2U << whole_tile_) == 0;
    if (emit_.target().dot != isa::Dot::fused || !has_even_heights) return;
    emit_.load(count, emit_.argument(&Arguments::pixels));
    emit_.if_any(count, 1, [&] { emit_.if_any(count, ~1U, body); });
  }

  void emit_tile(int pixels) {
    if (row_sums_) emit_row_sums(*row_sums_, pixels);
    if (spec_.task == Task::multiply) multiply_panels(pixels);
    if (spec_.task == Task::accumulate) accumulate_panels(pixels);
    if (spec_.task == Task::finish) finish_panels(pixels);
    emit_.add(src_, pixels * spec_.pixel_pitch);
    lists_outputs() ? emit_.add(dst_, pixels * Index{sizeof(ListedPixel)})
                    : emit_.add_multiple(dst_, emit_.argument(&Arguments::dst_pitch), pixels);
    if (residual_) emit_.add_multiple(*residual_, emit_.argument(&Arguments::residual_pitch), pixels);
    if (row_sources_) emit_.add(*row_sources_, pixels * Index{sizeof(Affine)});
  }

  void multiply_panels(int pixels) {
    const auto weights = weights_ ? emit_.copy_of(*weights_) : emit_.scalar(&Arguments::weights);
    const auto panel_dst = emit_.copy_of(dst_);
    const OutputStage stage(emit_, output_, emit_.argument(&Arguments::stage), row_sources_);
    // Bare products may meet a residual later.
    const bool may_have_residual = residual_ || !spec_.output;
    for_each_panel(pixels, panel_dst, [&](const Tile& sums) {
      emit_lookahead(emit_, emit_.argument(&Arguments::lookahead), may_have_residual, pixels * spec_.channels);
      spec_.output ? stage.load_bias(sums) : sums.clear(emit_);
      emit_products(sums, weights);
      finish(stage, sums, panel_dst);
      stage.advance(sums.vectors());
    });
  }

  void accumulate_panels(int pixels) {
    const auto weights = emit_.scalar(&Arguments::weights);
    const auto channel = emit_.scalar(&Arguments::channel_offset);
    for_each_panel(pixels, channel, [&](const Tile& sums) {
      load_compensation(sums, weights);
      emit_products(sums, weights);
      const auto pointer = emit_.scalar();
      const PixelAt kept = listed(emit_, dst_, &ListedPixel::dst, pointer, channel);
      for_each_sum(sums, kept, [&](isa::Vector sum, const Address& place) {
        emit_.apply(Op::add_i32, sum, place);
        emit_.store(place, sum);
      });
    });
  }

  void finish_panels(int pixels) {
    const auto kept = emit_.copy_of(src_);
    const auto channel = emit_.scalar(&Arguments::channel_offset);
    const OutputStage stage(emit_, output_, emit_.argument(&Arguments::stage));
    for_each_panel(pixels, channel, [&](const Tile& sums) {
      stage.load_bias(sums);
      for_each_sum(
          sums, [&](int pixel) { return at(kept, pixel * spec_.pixel_pitch); },
          [&](isa::Vector sum, const Address& place) { emit_.apply(Op::add_i32, sum, place); });
      const auto dst = emit_.scalar();
      const auto residual = emit_.scalar();
      stage.finish(sums, listed(emit_, dst_, &ListedPixel::dst, dst, channel),
                   listed(emit_, dst_, &ListedPixel::residual, residual, channel));
      stage.advance(sums.vectors());
      emit_.add(kept, step_pitch(sums));
    });
  }

  /// Moves `place` on by each panel's outputs.
  void for_each_panel(int pixels, Scalar place, FunctionRef<void(const Tile&)> body) {
    emit_.repeat_outer(emit_.argument(&Arguments::panels), [&] {
      body(Tile(emit_, pixels, spec_.channels));
      emit_.add(place, spec_.channels * size_of(output_.type));
    });
  }

  void for_each_sum(const Tile& sums, const PixelAt& pixel_at,
                    FunctionRef<void(isa::Vector, const Address&)> body) const {
    for (int pixel = 0; pixel < sums.pixels(); ++pixel) {
      for (int v = 0; v < sums.vectors(); ++v) body(sums(pixel, v), pixel_at(pixel) + v * emit_.vector_bytes());
    }
  }

  /// Moves `weights` to their end.
  void emit_products(const Tile& sums, Scalar weights) {
    if (row_sums_) {
      row_sums_->add_to(sums, at(weights));
      emit_.add(weights, step_pitch(sums));
    }
    format_.is_listed() ? emit_listed_steps(sums, weights) : emit_regular_steps(sums, weights);
  }

  /// What the bias holds where a single call takes all the weights.
  void load_compensation(const Tile& sums, Scalar weights) {
    const auto excess = emit_.vector();
    for (int v = 0; v < sums.vectors(); ++v) {
      emit_.move(excess, isa::Broadcast{emit_.argument(&Arguments::src_zero_point)});
      emit_.apply(Op::multiply_i32, excess, at(weights, v * emit_.vector_bytes()));
      emit_.load(sums(0, v), at(weights, step_pitch(sums) + v * emit_.vector_bytes()));
      emit_.apply(Op::subtract_i32, sums(0, v), excess);
      sums.repeat_first_pixel(emit_, v);
    }
    emit_.add(weights, 2 * step_pitch(sums));
  }

  void finish(const OutputStage& stage, const Tile& sums, Scalar panel_dst) {
    const auto dst = emit_.copy_of(panel_dst);
    const auto residual = emit_.scalar();
    if (residual_) {
      // The panel lies as far into the residual's pixel as into the destination's.
      emit_.move(residual, panel_dst);
      emit_.subtract(residual, dst_);
      emit_.add(residual, *residual_);
    }
    stage.finish(sums, walk_pixels(emit_, dst, emit_.argument(&Arguments::dst_pitch)),
                 walk_pixels(emit_, residual, emit_.argument(&Arguments::residual_pitch)));
  }

  void emit_listed_steps(const Tile& sums, Scalar weights) {
    // The list's true length would make a loop that is seldom predicted. Most add under an eighth to the plain steps.
    fetcher_.pass_over(weights, format_.runs * format_.steps_per_run() * int32_bytes * 9 / 8);
    const auto list = emit_.copy_of(weights);
    const auto source = emit_.scalar();
    emit_.load_i32(source, at(list));
    emit_.add(weights, source);
    for (const int steps : {2, 1}) {
      const isa::DotProduct dot(emit_, steps == 2 ? isa::Operands::doubled_bytes : isa::Operands::bytes);
      const auto load_next_offset = [&](int entries) {
        emit_.add(list, entries * int32_bytes);
        emit_.load_i32(source, at(list));
      };
      load_next_offset(1);
      emit_.repeat_unless_negative(source, [&] {
        if (steps == 1) {
          emit_step(emit_, sums, dot, pixels_from(source_at(sums, source)), at(weights));
        } else {
          const auto second = emit_.scalar();
          emit_.load_i32(second, at(list, int32_bytes));
          emit_doubled_step(sums, dot, {source_at(sums, source), source_at(sums, second)}, at(weights));
        }
        for (int step = 0; step < steps; ++step) {
          if (step * step_pitch(sums) % cache_line == 0) fetcher_.fetch(sums, at(weights, step * step_pitch(sums)));
        }
        emit_.add(weights, steps * step_pitch(sums));
        load_next_offset(steps);
      });
    }
  }

  /// For several pixels, adding to `offset` once is faster than an index in every broadcast.
  Address source_at(const Tile& sums, Scalar offset) {
    if (sums.pixels() == 1) return {.base = src_, .index = offset};
    emit_.add(offset, src_);
    return at(offset);
  }

  void emit_regular_steps(const Tile& sums, Scalar weights) {
    const isa::DotProduct dot(emit_, format_.operands());
    emit_runs(sums, [&](Scalar source, Index first, Index count) {
      for (Index step = 0; step < count; ++step) {
        emit_step(emit_, sums, dot, pixels_from(at(source, offset_from(first, step))),
                  at(weights, step * step_pitch(sums)));
        fetcher_.fetch(sums, at(weights, step * step_pitch(sums)));
      }
      emit_.add(weights, count * step_pitch(sums));
    });
  }

  void emit_runs(const Tile& sums, Steps emit_steps) {
    if (format_.runs == 1) {
      const auto source = emit_.copy_of(src_);
      emit_run(sums, source, emit_steps);
      return;
    }
    const auto next_offset = emit_.scalar(&Arguments::run_offsets);
    emit_.repeat(format_.runs, [&] {
      const auto source = emit_.scalar(at(next_offset));
      emit_.add(source, src_);
      emit_.add(next_offset, Index{sizeof(Index)});
      emit_run(sums, source, emit_steps);
    });
  }

  void emit_run(const Tile& sums, Scalar source, Steps emit_steps) {
    const Index unroll = unrolled_steps(emit_.target(), sums);
    const Index rounds = format_.run_bytes / step_bytes / unroll;
    emit_.repeat(rounds, [&] {
      emit_steps(source, 0, unroll);
      emit_.add(source, unroll * step_bytes);
    });
    emit_steps(source, rounds * unroll, format_.steps_per_run() - rounds * unroll);
  }

  void emit_doubled_step(const Tile& sums, const isa::DotProduct& dot, const std::array<Address, 2>& sources,
                         const Address& weights) {
    const int spare = emit_.free_vectors() - isa::DotProduct::borrowed_for_two(sums.vectors());
    const isa::Vectors held = emit_.vectors(sums.pixels() > 1 ? std::min(2 * sums.vectors(), spare) : 0);
    for (int index = 0; index < held.size(); ++index) emit_.load(held[index], weights + index * emit_.vector_bytes());
    const auto weights_of = [&](int step, int v) {
      const int index = step * sums.vectors() + v;
      return index < held.size() ? isa::Operand(held[index]) : weights + index * emit_.vector_bytes();
    };
    for (int pixel = 0; pixel < sums.pixels(); ++pixel) {
      const Index start = pixel * spec_.pixel_pitch;
      dot.accumulate_two(sums.all().subspan(pixel * sums.vectors(), sums.vectors()),
                         {isa::Broadcast{sources[0] + start}, isa::Broadcast{sources[1] + start}}, weights_of);
    }
  }

  void emit_row_sums(const RowSums& row_sums, int pixels) {
    const Tile sums(emit_, pixels, 1);
    const isa::DotProduct dot(emit_, format_.operands());
    sums.clear(emit_);
    emit_runs(sums, [&](Scalar source, Index first, Index count) {
      for (Index step = 0; step < count; ++step) {
        emit_step(emit_, sums, dot, pixels_from(at(source, offset_from(first, step))), row_sums.ones(first + step));
      }
    });
    row_sums.keep(sums);
  }

  [[nodiscard]] PixelAt pixels_from(const Address& first) const {
    return [first, pitch = spec_.pixel_pitch](int pixel) { return first + pixel * pitch; };
  }
  [[nodiscard]] Index offset_from(Index first, Index step) const {
    return format_.step_offset(first + step) - first * step_bytes;
  }
  [[nodiscard]] Index step_pitch(const Tile& sums) const { return sums.vectors() * emit_.vector_bytes(); }

  isa::Emitter& emit_;
  const MultiplySpec& spec_;
  const Format& format_;
  int whole_tile_ = spec_.pixels(emit_.target());
  OutputSpec output_;
  isa::Scoped<Scalar> src_;
  isa::Scoped<Scalar> dst_;
  WeightFetcher fetcher_;
  std::optional<isa::Scoped<Scalar>> weights_;  ///< In a batch, the current product's.
  std::optional<isa::Scoped<Scalar>> residual_;
  std::optional<isa::Scoped<Scalar>> row_sources_;
  std::optional<RowSums> row_sums_;
};

}  // namespace

int MultiplySpec::pixels(const isa::Target& target) const {
  const int fitting = tile_pixels(target, format.operands(), ceil_div(channels, target.lanes()),
                                  OutputStage::spare_registers(target, output.value_or(OutputSpec{})));
  return most_pixels > 0 ? std::min(fitting, most_pixels) : fitting;
}

void emit_multiply(isa::Emitter& emit, isa::Entry<MultiplyArguments> entry, const MultiplySpec& spec) {
  emit.function(entry, [&] { MultiplyGenerator(emit, spec).emit_batch(); });
}

void emit_panels_and_tail(isa::Emitter& emit, isa::Entry<MultiplyArguments> panels, isa::Entry<MultiplyArguments> tail,
                          MultiplySpec spec, int tail_channels) {
  if (spec.channels > 0) emit_multiply(emit, panels, spec);
  spec.channels = tail_channels;
  if (spec.channels > 0) emit_multiply(emit, tail, spec);
}

}  // namespace qkiln::kernels::product
