#include "kernels/depthwise/staging.h"

#include <algorithm>
#include <vector>

#include "isa/lanes.h"

namespace qkiln::kernels::depthwise {
namespace {

using isa::Emitter;
using isa::Op;
using isa::Scalar;
using isa::Vector;
using Arguments = StagingArguments;

class StagingGenerator {
 public:
  StagingGenerator(Emitter& emit, const StagingSpec& spec)
      : emit_(emit),
        spec_(spec),
        layout_(spec.layout),
        vectors_(ceil_div(spec.channels, emit.lanes())),
        staged_(emit.scalar(&Arguments::staged)),
        padding_(emit.scalar(&Arguments::padding)),
        sign_bits_(emit.vector()) {}

  void emit_rows() {
    if (spec_.is_signed) emit_.load(sign_bits_, emit_.constant<std::uint8_t>(0x80));
    const auto next_row = emit_.scalar(&Arguments::rows);
    emit_.repeat(Emitter::argument(&Arguments::row_count), [&] {
      const auto row = emit_.scalar(at(next_row));
      emit_.add(row, Emitter::argument(&Arguments::first_channel));
      emit_.add(next_row, Index{sizeof(Index)});
      const auto columns = emit_.scalar(&Arguments::columns);
      emit_.repeat(Emitter::argument(&Arguments::cell_count), [&] {
        emit_cell(row, columns);
        emit_.add(columns, layout_.cell_pixels * Index{sizeof(Index)});
        emit_.add(staged_, layout_.cell_bytes(emit_.target()));
      });
    });
  }

 private:
  using Pointers = std::vector<isa::Scoped<Scalar>>;

  void emit_cell(Scalar row, Scalar columns) {
    Pointers pixels;
    for (int pixel = 0; pixel < layout_.cell_pixels; ++pixel) {
      pixels.push_back(emit_.scalar());
      emit_.add_or_replace(pixels.back(), row, at(columns, pixel * Index{sizeof(Index)}), padding_);
    }
    if (layout_.shuffled) {
      shuffle(pixels);
      return;
    }
    for (int first = 0; first < vectors_; first += 4) interleave(pixels, first);
  }

  /// Turns a vector of bytes from each pixel into four vectors of cells.
  void interleave(const Pointers& pointers, int first_vector) {
    const int first_channel = first_vector * emit_.lanes();
    const int channels = std::min(spec_.channels - first_channel, emit_.vector_bytes());
    const isa::Vectors pixels = emit_.vectors(layout_.cell_pixels);
    for (int pixel = 0; pixel < pixels.size(); ++pixel) {
      emit_.load_partial(pixels[pixel], at(pointers[pixel], first_channel), channels);
      make_unsigned(pixels[pixel]);
    }
    layout_.is_compact() ? store_pairs(pixels, first_vector)
                         : store_quads(pixels, first_vector, ceil_div(channels, emit_.lanes()));
  }

  void store_quads(const isa::Vectors& pixels, int first_vector, int vectors) {
    for (const Vector pixel : pixels) isa::order_for_unpacking(emit_, pixel);
    const isa::Vectors pairs = emit_.vectors(2);
    const auto cell = emit_.vector();
    for (int v = 0; v < vectors; ++v) {
      const bool low = v % 2 == 0;
      for (int pair = 0; low && pair < pairs.size(); ++pair) {
        emit_.apply(v == 0 ? Op::interleave_low_8 : Op::interleave_high_8, pairs[pair], pixels[2 * pair],
                    pixels[2 * pair + 1]);
      }
      emit_.apply(low ? Op::interleave_low_16 : Op::interleave_high_16, cell, pairs[0], pairs[1]);
      store(0, first_vector + v, cell);
    }
  }

  void store_pairs(const isa::Vectors& pixels, int first_vector) {
    // Each half of the register must give its first vector to the low interleave, and its second to the high one.
    const int quarter = emit_.lanes() / 4;
    for (const Vector pixel : pixels) {
      if (quarter == 1) break;
      emit_.permute(pixel, [&](int lane) {
        const int within = lane % (2 * quarter);
        return lane - within + within % 4 / 2 * quarter + within / 4 * 2 + within % 2;
      });
    }
    const isa::Address first = at(staged_, layout_.offset_in_cell(emit_.target(), 0, first_vector));
    const auto low = emit_.vector();
    emit_.apply(Op::interleave_low_8, low, pixels[0], pixels[1]);
    emit_.apply(Op::interleave_high_8, pixels[0], pixels[1]);
    emit_.store(first, low);
    emit_.store(first + emit_.vector_bytes(), pixels[0]);
  }

  void shuffle(const Pointers& pointers) {
    const auto patterns = emit_.scalar(&Arguments::patterns);
    const isa::Vectors pixels = emit_.vectors(layout_.cell_pixels);
    const auto cell = emit_.vector();
    const auto part = emit_.vector();
    Index pattern = 0;
    for (int v = 0; v < vectors_; ++v) {
      for (int pixel = 0; pixel < pixels.size(); ++pixel) {
        const auto window = emit_.scalar(Emitter::argument(&Arguments::window_offsets) + v * Index{sizeof(Index)});
        emit_.add(window, pointers[pixel]);
        emit_.broadcast_segment(pixels[pixel], at(window), spec_.window_bytes);
        make_unsigned(pixels[pixel]);
      }
      for (int step = 0; step < layout_.channel_steps; ++step) {
        for (int pixel = 0; pixel < pixels.size(); ++pixel) {
          emit_.apply(Op::shuffle_bytes, pixel == 0 ? cell : part, pixels[pixel],
                      at(patterns, pattern++ * emit_.vector_bytes()));
          if (pixel > 0) emit_.apply(Op::bit_or, cell, part);
        }
        store(step, v, cell);
      }
    }
  }

  void make_unsigned(Vector bytes) {
    if (spec_.is_signed) emit_.apply(Op::bit_xor, bytes, sign_bits_);
  }

  void store(int channel_step, int vector, Vector cell) {
    emit_.store(at(staged_, layout_.offset_in_cell(emit_.target(), channel_step, vector)), cell);
  }

  Emitter& emit_;
  const StagingSpec& spec_;
  const Layout& layout_;
  int vectors_;
  isa::Scoped<Scalar> staged_;
  isa::Scoped<Scalar> padding_;
  isa::Scoped<Vector> sign_bits_;
};

}  // namespace

void emit_staging(Emitter& emit, const StagingSpec& spec) {
  emit.function([&] {
    if (spec.channels > 0) StagingGenerator(emit, spec).emit_rows();
  });
}

}  // namespace qkiln::kernels::depthwise
