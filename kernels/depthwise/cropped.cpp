#include <vector>

#include "kernels/depthwise/band.h"

namespace qkiln::kernels::depthwise {
namespace {

using isa::Address;
using isa::Emitter;
using isa::Scalar;
class CroppedGenerator {
 public:
  explicit CroppedGenerator(const Band& band)
      : band_(band),
        emit_(band.emit),
        format_(band.spec.format),
        bias_(emit_.local(format_.band_vectors * emit_.vector_bytes())),
        first_cell_(emit_.variable(emit_.argument(&MultiplyArguments::cells))),
        done_(emit_.variable(emit_.constant(Index{0}))),
        dst_(emit_.variable(band.dst)),
        residual_(emit_.variable(band.residual)) {}

  void emit_streak() {
    emit_bias();
    const auto remaining = emit_.scalar(&MultiplyArguments::pixels);
    for (int pixels = band_.spec.tile_pixels; pixels > 0; pixels /= 2) {
      emit_.consume(remaining, pixels, [&] { emit_tile(pixels); });
    }
  }

 private:
  /// Calls `body(cell, weights)`, and returns a register that points past the last.
  isa::Scoped<Scalar> for_each_cell(Index MultiplyArguments::* count, FunctionRef<void(Address, Scalar)> body) {
    auto cell = emit_.scalar(first_cell_);
    emit_.if_set(emit_.argument(count), [&] {
      emit_.repeat_outer(emit_.argument(count), [&] {
        const auto weights = emit_.copy_of(band_.weights);
        emit_.add_multiple(weights, Emitter::member(at(cell), &ListedCell::weight_index),
                           static_cast<int>(band_.offset_of(1)));
        body(at(cell), weights);
        emit_.add(cell, Index{sizeof(ListedCell)});
      });
    });
    return cell;
  }

  /// The padding adds the same to every output, so it is multiplied once.
  void emit_bias() {
    const Tile sums = band_.sums(1);
    const isa::DotProduct dot(emit_, format_.operands);
    const auto padding = emit_.vector();
    band_.stage.load_bias(sums);
    emit_.move(padding, isa::Broadcast{emit_.argument(&MultiplyArguments::padding_cell)});
    const auto end = for_each_cell(&MultiplyArguments::padding_cells, [&](Address /*cell*/, Scalar weights) {
      for (int step = 0; step < format_.channel_steps(); ++step) {
        for (int v = 0; v < sums.vectors(); ++v) {
          dot.accumulate(sums(0, v), padding, at(weights, band_.offset_of(step, v)), false);
        }
      }
    });
    emit_.store(first_cell_, end);
    for (int v = 0; v < sums.vectors(); ++v) emit_.store(bias_ + v * emit_.vector_bytes(), sums(0, v));
  }

  void emit_tile(int pixels) {
    const Tile sums = band_.sums(pixels);
    for (int v = 0; v < sums.vectors(); ++v) {
      for (const isa::Vector sum : sums.column(v)) emit_.load(sum, bias_ + v * emit_.vector_bytes());
    }
    {
      const isa::DotProduct dot(emit_, format_.operands);
      isa::Invariants invariants(emit_, {.vectors = CellMaker::ample_registers});
      band_.hold_sign_bits(invariants);
      for_each_cell(&MultiplyArguments::image_cells,
                    [&](Address cell, Scalar weights) { emit_cell(sums, dot, cell, weights); });
    }
    emit_.add(done_, pixels);
    band_.finish(sums, dst_, residual_);
  }

  void emit_cell(const Tile& sums, const isa::DotProduct& dot, const Address& cell, Scalar weights) {
    const auto field = [&](int pixel, auto member) {
      return Emitter::member(Emitter::member(cell, &ListedCell::pixels) + pixel * Index{sizeof(ListedCell::Pixel)},
                             member);
    };
    for (int first_vector = 0; first_vector < sums.vectors();) {
      const CellMaker maker = band_.cell_maker(first_vector);
      std::vector<isa::Scoped<Scalar>> pointers;
      for (int pixel = 0; pixel < format_.most_cell_pixels(); ++pixel) {
        const Scalar pointer = pointers.emplace_back(emit_.scalar(field(pixel, &ListedCell::Pixel::pitch)));
        emit_.multiply(pointer, done_);
        emit_.add(pointer, field(pixel, &ListedCell::Pixel::first));
      }
      const PixelAt pixel_at = [&](int pixel) { return at(pointers[pixel]); };
      for (int output = 0; output < sums.pixels(); ++output) {
        for (int pixel = 0; output > 0 && pixel < std::ssize(pointers); ++pixel) {
          emit_.add(pointers[pixel], field(pixel, &ListedCell::Pixel::pitch));
        }
        maker.make(std::array{Column{pixel_at, format_.most_cell_pixels()}},
                   [&](isa::VectorSpan cells, int step, int v, bool is_last) {
                     dot.accumulate(sums(output, v), cells[0], at(weights, band_.offset_of(step, v)), is_last);
                   });
      }
      first_vector += maker.vectors();
    }
  }

  const Band& band_;
  Emitter& emit_;
  const Format& format_;
  Address bias_;
  // Variables.
  Address first_cell_;
  Address done_;  ///< Outputs.
  Address dst_;
  Address residual_;
};

}  // namespace

void emit_cropped(const Band& band) { CroppedGenerator(band).emit_streak(); }

}  // namespace qkiln::kernels::depthwise
