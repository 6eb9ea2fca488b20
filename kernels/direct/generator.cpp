#include "kernels/direct/generator.h"

#include <list>
#include <vector>

#include "kernels/product/long_steps.h"
#include "kernels/product/regular_steps.h"
#include "kernels/product/staging.h"

namespace qkiln::kernels::direct {
namespace {

using isa::Address;
using isa::Emitter;
using isa::Op;
using isa::Scalar;
using product::ListedPixel;

constexpr int listed_pixel_bytes = sizeof(ListedPixel);

class Generator {
 public:
  Generator(Emitter& emit, const Spec& spec, int channels)
      : emit_(emit),
        spec_(spec),
        format_(spec.format),
        channels_(channels),
        step_pitch_(static_cast<int>(product::PanelBytes(format_, emit.target(), channels).step)),
        most_pixels_(tile_pixels(format_, emit.target(), channels, spec.output)),
        fetcher_(emit, spec.streams_weights,
                 spec.fetches_ahead ? std::optional(emit.argument(&Arguments::ahead)) : std::nullopt),
        start_(emit.local(step_pitch_)),
        kept_(emit.local(most_pixels_ * emit.vector_bytes())),
        list_(emit.variable(emit.argument(&Arguments::pixels))) {
    if (format_.arithmetic == product::Arithmetic::shifted) row_sums_.emplace(emit, format_, most_pixels_);
  }

  void emit_tiles() {
    emit_start();
    const Address tiles = emit_.argument(&Arguments::tiles);
    for (int pixels = most_pixels_; pixels > 0; --pixels) {
      emit_.if_equal(Emitter::member(tiles, &Tiles::height), pixels,
                     [&] { emit_.repeat_outer(Emitter::member(tiles, &Tiles::count), [&] { emit_tile(pixels); }); });
    }
  }

 private:
  /// Where the walk over the taps has got to.
  struct Place {
    Scalar offset;  ///< From each pixel's source.
    Scalar weights;
  };

  /// What some steps of a tap work with.
  struct Sweep {
    std::span<const Tile* const> partial_sums;
    const isa::DotProduct& dot;
    const std::optional<product::LongSteps>& long_steps;
    Place place;
    std::optional<Address> ones{};  ///< For row sums, in place of the weights.
  };

  /// The bias, less the zero point times the weights of the taps inside the image, is the same for all tiles.
  void emit_start() {
    const Tile start(emit_, 1, channels_);
    start.clear(emit_);
    for_each_tap([&](const Place& place) {
      emit_.add(place.weights, format_.steps_per_run() * step_pitch_);
      for (int v = 0; v < start.vectors(); ++v)
        emit_.apply(Op::subtract_i32, start(0, v), at(place.weights, v * emit_.vector_bytes()));
    });
    emit_.apply_to_all(Op::multiply_i32, start.all(), isa::Broadcast{emit_.argument(&Arguments::src_zero_point)});
    stage().add_bias(start);
    for (int v = 0; v < start.vectors(); ++v) emit_.store(start_ + v * emit_.vector_bytes(), start(0, v));
  }

  void emit_tile(int pixels) {
    emit_lookahead(emit_, emit_.argument(&Arguments::lookahead), spec_.output.has_residual(), pixels * channels_);
    if (row_sums_) {
      const Tile products(emit_, pixels, 1);
      products.clear(emit_);
      add_products(products, &*row_sums_);
      row_sums_->keep(products);
    }
    if (format_.has_long_steps()) keep_long_sums(pixels);
    const Tile sums(emit_, pixels, channels_);
    for (int v = 0; v < sums.vectors(); ++v) {
      emit_.load(sums(0, v), start_ + v * emit_.vector_bytes());
      sums.repeat_first_pixel(emit_, v);
    }
    if (row_sums_) {
      const auto shifts = emit_.scalar(&Arguments::panel);
      row_sums_->add_to(sums, at(shifts));
    }
    if (format_.has_long_steps()) {
      for (int pixel = 0; pixel < pixels; ++pixel) emit_.apply(Op::add_i32, sums(pixel, 0), kept(pixel));
    } else {
      add_products(sums, nullptr);
    }
    finish(sums);
    emit_.add(list_, pixels * listed_pixel_bytes);
  }

  /// They take more registers than the tile that is finished, so they reach it through the frame.
  void keep_long_sums(int pixels) {
    const Tile products(emit_, pixels, channels_ * format_.channel_lanes);
    products.clear(emit_);
    add_products(products, nullptr);
    for (int pixel = 0; pixel < pixels; ++pixel) emit_.store(kept(pixel), products(pixel, 0));
  }

  /// With the weights, or with the ones of the row sums.
  void add_products(const Tile& sums, const product::RowSums* row_sums) {
    const auto registers = static_cast<int>(sums.all().size());
    const Index count = std::min<Index>(partial_sums(emit_.target(), registers), format_.steps_per_run());
    std::list<Tile> others;
    std::vector partial{&sums};
    while (std::ssize(partial) < count) {
      partial.push_back(&others.emplace_back(emit_, sums.pixels(), sums.channels()));
      others.back().clear(emit_);
    }
    const isa::DotProduct dot(emit_, format_.operands());
    std::optional<product::LongSteps> long_steps;
    if (format_.has_long_steps()) long_steps.emplace(emit_, format_.operands(), spec_.src_type);
    const std::vector<isa::Scoped<Scalar>> sources = load_sources(stages() ? 0 : sums.pixels());
    for_each_tap([&](const Place& place) {
      for_each_stretch_of_steps(place, [&](Index first, Index steps) {
        Sweep sweep{partial, dot, long_steps, place};
        if (row_sums != nullptr) sweep.ones = row_sums->ones(first);
        if (stages()) {
          stage_and_sweep(sweep, steps);
        } else {
          emit_sweep(sweep, steps, place.offset, [&](int pixel) { return Address{sources[pixel], place.offset}; });
        }
      });
    });
    for (const Tile& other : others) {
      for (int index = 0; index < registers; ++index) emit_.apply(Op::add_i32, sums.all()[index], other.all()[index]);
    }
    if (long_steps) product::add_up_segments(emit_, sums);
  }

  /// A tap's whole steps, and then one that is moved back so that it ends with the inputs.
  void for_each_stretch_of_steps(const Place& place, FunctionRef<void(Index first, Index steps)> body) {
    const int length = format_.step_length();
    const Index whole_steps = format_.run_bytes / length;
    body(0, whole_steps);
    if (whole_steps == format_.steps_per_run()) return;
    emit_.add(place.offset, (format_.run_bytes % length - length) / element_bytes(format_.operands()));
    body(whole_steps, 1);
  }

  /// Whether the dot steps cannot read the source as it is. Long ones convert it themselves.
  [[nodiscard]] bool stages() const {
    return !format_.has_long_steps() && (spec_.src_type == DataType::s8 || format_.operands() == isa::Operands::words);
  }

  /// The source passes through the frame, a vector of each pixel at a time.
  void stage_and_sweep(const Sweep& sweep, Index steps) {
    const product::CopySpec form{.type = spec_.src_type, .operands = format_.operands()};
    const auto list = emit_.scalar(list_);
    const auto cursor = emit_.scalar();
    const auto staged_at = [&](int pixel) { return at(cursor, kept(pixel).offset); };
    const auto emit_some = [&](int count) {
      const int inputs = count * dot_depth(format_.operands());
      for (int pixel = 0; pixel < sweep.partial_sums.front()->pixels(); ++pixel) {
        const auto values = emit_.vector();
        emit_.load(cursor, source_of(list, pixel));
        product::load_staged(emit_, form, values, {cursor, sweep.place.offset}, inputs);
        emit_.store(kept(pixel), values);
      }
      emit_.add(sweep.place.offset, inputs);
      emit_.move(cursor, kept_.base.value());
      emit_sweep(sweep, count, cursor, staged_at);
    };
    emit_.repeat(steps / emit_.lanes(), [&] { emit_some(emit_.lanes()); });
    if (const auto rest = static_cast<int>(steps % emit_.lanes())) emit_some(rest);
  }

  /// Moves on the weights, and the `cursor` that `source` depends on.
  void emit_sweep(const Sweep& sweep, Index steps, Scalar cursor, const PixelAt& source) {
    const int length = sweep.long_steps ? sweep.long_steps->source_bytes() : format_.step_length();
    const auto emit_some = [&](Index count) {
      for (Index step = 0; step < count; ++step) {
        const Tile& sums = *sweep.partial_sums[step % sweep.partial_sums.size()];
        const Address weights = at(sweep.place.weights, step * step_pitch_);
        const auto own_source = [&](int pixel) { return source(pixel) + step * length; };
        if (sweep.long_steps) {
          sweep.long_steps->emit_step(sums, sweep.dot, own_source, sweep.ones.value_or(weights));
        } else {
          product::emit_step(emit_, sums, sweep.dot, own_source, sweep.ones.value_or(weights));
        }
        if (!sweep.ones) fetcher_.fetch(sums, weights);
      }
      emit_.add(sweep.place.weights, count * step_pitch_);
      emit_.add(cursor, count * length);
    };
    const Index unroll = std::max<Index>(std::ssize(sweep.partial_sums),
                                         product::unrolled_steps(emit_.target(), *sweep.partial_sums.front()));
    emit_.repeat(steps / unroll, [&] { emit_some(unroll); });
    emit_some(steps % unroll);
  }

  /// The body moves the weights past the tap's steps, and if it reads the source, the offset past its inputs.
  void for_each_tap(FunctionRef<void(const Place&)> body) {
    const auto offset = emit_.scalar(&Arguments::src_offset);
    const auto weights = emit_.scalar(&Arguments::weights);
    const auto field = [&](Index axis, Index TapLoop::* member) {
      return Emitter::member(emit_.argument(&Arguments::loops) + axis * Index{sizeof(TapLoop)}, member);
    };
    const auto jump = [&](Index axis) {
      emit_.add(offset, field(axis, &TapLoop::src_jump));
      emit_.add(weights, field(axis, &TapLoop::weights_jump));
    };
    emit_.if_set(field(0, &TapLoop::count), [&] {
      emit_.repeat_outer(field(0, &TapLoop::count), [&] {
        emit_.repeat_outer(field(1, &TapLoop::count), [&] {
          emit_.repeat(field(2, &TapLoop::count), [&] {
            body({offset, weights});
            jump(2);
          });
          jump(1);
        });
        jump(0);
      });
    });
  }

  void finish(const Tile& sums) {
    const auto list = emit_.scalar(list_);
    const auto channel = emit_.scalar(&Arguments::dst_offset);
    const auto dst = emit_.scalar();
    const auto residual = emit_.scalar();
    stage().finish(sums, product::listed(emit_, list, &ListedPixel::dst, dst, channel),
                   product::listed(emit_, list, &ListedPixel::residual, residual, channel));
  }

  [[nodiscard]] std::vector<isa::Scoped<Scalar>> load_sources(int pixels) const {
    std::vector<isa::Scoped<Scalar>> sources;
    if (pixels == 0) return sources;
    const auto list = emit_.scalar(list_);
    for (int pixel = 0; pixel < pixels; ++pixel) sources.push_back(emit_.scalar(source_of(list, pixel)));
    return sources;
  }

  [[nodiscard]] static Address source_of(Scalar list, int pixel) {
    return Emitter::member(at(list, pixel * listed_pixel_bytes), &ListedPixel::src);
  }
  [[nodiscard]] Address kept(int pixel) const { return kept_ + pixel * emit_.vector_bytes(); }
  /// The products leave no registers for it to keep.
  [[nodiscard]] OutputStage stage() const { return {emit_, spec_.output, emit_.argument(&Arguments::stage)}; }

  Emitter& emit_;
  const Spec& spec_;
  const Format& format_;
  int channels_;
  int step_pitch_;
  int most_pixels_;
  product::WeightFetcher fetcher_;
  Address start_;  ///< What the sums of each pixel start from.
  Address kept_;   ///< A vector for each pixel: its staged source, or the sums of its long steps.
  Address list_;   ///< Points at the tile's first pixel.
  std::optional<product::RowSums> row_sums_;
};

}  // namespace

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  Emitter emit(target);
  const auto emit_function = [&](isa::Entry<Arguments> entry, int channels) {
    if (channels > 0) emit.function(entry, [&] { Generator(emit, spec, channels).emit_tiles(); });
  };
  emit_function(Spec::multiply_panel, spec.channels);
  emit_function(Spec::multiply_tail, spec.tail_channels);
  return emit.finish();
}

std::string kind_of(const Spec& spec) {
  return join({"direct_", spec.format.has_long_steps() ? "long_" : "", to_string(spec.format.arithmetic)});
}

std::string name_of(const Spec& spec) {
  return join({kind_of(spec), "_", spec.format.run_bytes, "_", spec.src_type, "_to_", spec.channels, "+",
               spec.tail_channels, "_", spec.output.type});
}

}  // namespace qkiln::kernels::direct
