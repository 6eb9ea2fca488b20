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
        format_(spec.format),
        vectors_(ceil_div(spec.channels, emit.lanes())),
        staged_(emit.scalar(&Arguments::staged)),
        padding_(emit.scalar(&Arguments::padding)),
        sources_(emit.scalar(&Arguments::sources)),
        sign_bits_(emit.vector()) {}

  void emit_rows() {
    if (spec_.type == DataType::s8) emit_.load(sign_bits_, emit_.constant<std::uint8_t>(0x80));
    const auto next_row = emit_.scalar(&Arguments::rows);
    emit_.repeat_outer(emit_.argument(&Arguments::row_count), [&] {
      const auto row = emit_.scalar(at(next_row));
      emit_.add(row, emit_.argument(&Arguments::first_channel));
      emit_.add(next_row, Index{sizeof(Index)});
      const auto columns = emit_.scalar(&Arguments::columns);
      emit_.repeat(emit_.argument(&Arguments::cell_count), [&] {
        emit_cell(row, columns);
        emit_.add(columns, format_.cell_pixels * Index{sizeof(Index)});
        emit_.add(staged_, format_.cell_pitch(emit_.target()));
      });
    });
  }

 private:
  using Pointers = std::vector<isa::Scoped<Scalar>>;

  void emit_cell(Scalar row, Scalar columns) {
    Pointers pixels;
    for (int pixel = 0; pixel < format_.cell_pixels; ++pixel) {
      pixels.push_back(emit_.scalar());
      emit_.add_or_replace(pixels.back(), row, at(columns, pixel * Index{sizeof(Index)}), padding_);
    }
    if (format_.is_shuffled()) {
      shuffle(pixels);
      return;
    }
    for (int first = 0; first < vectors_; first += 4) interleave(pixels, first);
  }

  /// Turns a vector of bytes from each pixel into four vectors of cells.
  void interleave(const Pointers& pointers, int first_vector) {
    const int first_channel = first_vector * emit_.lanes();
    const int channels = std::min(spec_.channels - first_channel, emit_.vector_bytes());
    const isa::Vectors pixels = emit_.vectors(format_.cell_pixels);
    for (int pixel = 0; pixel < pixels.size(); ++pixel) {
      emit_.load_partial(pixels[pixel], at(pointers[pixel], first_channel), channels);
      make_unsigned(pixels[pixel]);
    }
    format_.staging == Staging::pairs ? store_pairs(pixels, first_vector)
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

  /// The product widens a run of `lanes` pairs into one vector, so those must lie together. Interleaving works within
  /// segments: of each, the low form takes the first 8 channels and the high form the last 8. So each half of the
  /// register is first arranged to give its first vector to the low form, and its second to the high. With two
  /// segments that is already so. With four, where a letter is a vector's 16 channels and a column is 8 of them:
  ///
  ///     loaded      a0 a1 | b0 b1 | c0 c1 | d0 d1
  ///     arranged    a0 b0 | a1 b1 | c0 d0 | c1 d1
  ///     low, high   a0 a1 c0 c1,  b0 b1 d0 d1            the order 0, 2, 1, 3 of `Format::cell_offset`
  void store_pairs(const isa::Vectors& pixels, int first_vector) {
    static constexpr std::array arranged{0, 2, 1, 3, 4, 6, 5, 7};
    constexpr int column_lanes = 2;
    for (const Vector pixel : pixels) {
      if (emit_.segments() <= 2) break;
      emit_.permute(pixel,
                    [](int lane) { return arranged.at(lane / column_lanes) * column_lanes + lane % column_lanes; });
    }
    const isa::Address first = at(staged_, format_.cell_offset(emit_.target(), 0, first_vector));
    const auto low = emit_.vector();
    emit_.apply(Op::interleave_low_8, low, pixels[0], pixels[1]);
    emit_.apply(Op::interleave_high_8, pixels[0], pixels[1]);
    emit_.store(first, low);
    emit_.store(first + emit_.vector_bytes(), pixels[0]);
  }

  void shuffle(const Pointers& pointers) {
    const auto patterns = emit_.scalar(&Arguments::patterns);
    const isa::Vectors pixels = emit_.vectors(format_.cell_pixels);
    const auto cell = emit_.vector();
    const auto picked = emit_.vector();
    Index pattern = 0;
    for (int v = 0; v < vectors_; ++v) {
      load_sources(pixels, pointers, v);
      for (int step = 0; step < format_.channel_steps; ++step) {
        for (int pixel = 0; pixel < pixels.size(); ++pixel) {
          emit_.apply(Op::shuffle_bytes, pixel == 0 ? cell : picked, pixels[pixel],
                      at(patterns, pattern++ * emit_.vector_bytes()));
          if (pixel > 0) emit_.apply(Op::bit_or, cell, picked);
        }
        store(step, v, cell);
      }
    }
  }

  void load_sources(const isa::Vectors& pixels, const Pointers& pointers, int vector) {
    const int count = format_.sources_per_vector(emit_.target());
    for (int segment = 0; segment < count; ++segment) {
      const auto channel = emit_.scalar(at(sources_, (vector * count + segment) * Index{sizeof(Index)}));
      for (int pixel = 0; pixel < pixels.size(); ++pixel) {
        const isa::Address source{.base = pointers[pixel], .index = channel};
        segment == 0 ? emit_.broadcast_segment(pixels[pixel], source, spec_.source_bytes)
                     : emit_.insert_segment(pixels[pixel], segment, source);
      }
    }
    for (const Vector pixel : pixels) make_unsigned(pixel);
  }

  void make_unsigned(Vector bytes) {
    if (spec_.type == DataType::s8) emit_.apply(Op::bit_xor, bytes, sign_bits_);
  }

  void store(int channel_step, int vector, Vector cell) {
    emit_.store(at(staged_, format_.cell_offset(emit_.target(), channel_step, vector)), cell);
  }

  Emitter& emit_;
  const StagingSpec& spec_;
  const Format& format_;
  int vectors_;
  isa::Scoped<Scalar> staged_;
  isa::Scoped<Scalar> padding_;
  isa::Scoped<Scalar> sources_;
  isa::Scoped<Vector> sign_bits_;
};

}  // namespace

void emit_staging(Emitter& emit, isa::Entry<StagingArguments> entry, const StagingSpec& spec) {
  emit.function(entry, [&] { StagingGenerator(emit, spec).emit_rows(); });
}

}  // namespace qkiln::kernels::depthwise
