#include "kernels/output/stage.h"

#include <algorithm>

#include "base/data_type.h"
#include "isa/byte_table.h"
#include "isa/lanes.h"
#include "kernels/output/activate.h"
#include "kernels/output/combine.h"
#include "kernels/output/curves.h"
#include "kernels/output/narrow.h"
#include "kernels/output/rescale.h"

namespace qkiln::kernels {

using isa::Emitter;
using isa::Op;
using isa::Vector;

namespace {

/// Exchanges the segments of each pixel's four vectors, by way of the frame.
void make_natural(Emitter& emit, const Tile& tile) {
  if (emit.segments() == 1) return;
  const isa::Address place = emit.temporary();
  for (int pixel = 0; pixel < tile.pixels(); ++pixel) {
    for (int v = 0; v < tile.vectors(); ++v) emit.store(place + v * emit.vector_bytes(), tile(pixel, v));
    for (int v = 0; v < tile.vectors(); ++v) {
      emit.load_segments(tile(pixel, v), place + 4 * lane_of(v * emit.lanes(), LaneOrder::packed, emit.lanes()),
                         emit.vector_bytes(), emit.segments());
    }
  }
}

}  // namespace

int OutputStage::spare_registers(const isa::Target& target, const OutputSpec& spec) {
  constexpr int for_any_step = 4;
  return !spec.has_residual() ? for_any_step : std::max(for_any_step, 1 + Emitter::multiply_add_registers(target));
}

OutputStage::OutputStage(Emitter& emit, const OutputSpec& spec, const isa::Address& arguments,
                         std::optional<isa::Scalar> row_sources)
    : emit_(emit),
      spec_(spec),
      arguments_(arguments),
      sources_(spec.scales_rows ? at(row_sources.value()) : Emitter::member(arguments, &StageArguments::source)),
      channel_values_(emit.scalar(Emitter::member(arguments, &StageArguments::channel_values))),
      shared_values_(emit.scalar(Emitter::member(arguments, &StageArguments::shared_values))),
      records_{emit, spec.rescale, channel_values_, shared_values_} {}

void OutputStage::load_bias(const Tile& sums) const {
  for (int vector = 0; vector < sums.vectors(); ++vector) {
    emit_.load(sums(0, vector), bias(vector));
    sums.repeat_first_pixel(emit_, vector);
  }
}

void OutputStage::add_bias(const Tile& sums) const { records_.apply(Op::add_i32, sums, ChannelFields::bias); }

void OutputStage::hold_values(isa::Invariants& invariants, int vectors) const {
  if (is_byte(spec_.type)) invariants.hold_vector(records_.shared(SharedFields::zero_point));
  if (spec_.rescale != Rescale::floating) return;
  invariants.hold_scalar(records_.shared(SharedFields::has_extras));
  for (int vector = 0; vector < vectors; ++vector)
    invariants.hold_vector(records_.field(vector, ChannelFields::multiplier));
}

void OutputStage::advance(int vectors) const { emit_.add(channel_values_, records_.field(vectors, 0).offset); }

void OutputStage::finish(const Tile& sums, const PixelAt& dst, const PixelAt& residual) const {
  spec_.rescale == Rescale::dynamic ? rescale_dynamically(records_, sums, spec_, sources_)
                                    : rescale(records_, sums, spec_);
  activate(records_, sums, spec_);
  const bool is_packed = sums.order() == LaneOrder::packed;
  if (is_packed && !is_byte(spec_.type)) make_natural(emit_, sums);
  const int total = sums.pixels() * sums.vectors();
  const int per_bundle = 4 / size_of(spec_.type);
  const auto bundle_at = [&](int first) { return Bundle{sums, first, std::min(per_bundle, total - first)}; };
  // A look-up that waited for its bundle to be narrowed would fill the scheduler.
  const bool looks_up = is_byte(spec_.type) && uses_table(spec_);
  for (int first = 0; looks_up && first < total; first += per_bundle) narrow(bundle_at(first).registers());
  for (int first = 0; first < total; first += per_bundle) {
    const Bundle bundle = bundle_at(first);
    looks_up ? look_up(bundle.registers()) : narrow(bundle.registers());
    if (is_packed && is_byte(spec_.type)) {
      const Vector bytes = bundle.registers()[0];
      if (!spec_.has_residual()) {
        emit_.store_partial(dst(first / per_bundle), bytes, sums.channels());
        continue;
      }
      isa::order_for_unpacking(emit_, bytes);
    }
    if (spec_.has_residual()) add_residual(bundle, residual);
    store(emit_, bundle, spec_.type, dst);
  }
}

void OutputStage::narrow(isa::VectorSpan values) const {
  if (spec_.type == DataType::s16) {
    emit_.apply_to_all(Op::max_i32, values, records_.shared(SharedFields::min));
    emit_.apply_to_all(Op::min_i32, values, records_.shared(SharedFields::max));
    emit_.apply_to_all(Op::add_i32, values, records_.shared(SharedFields::zero_point));
    isa::pack(emit_, values, spec_.type);
  } else if (is_byte(spec_.type)) {
    ByteNarrowing narrowing{.zero_point = records_.shared(SharedFields::zero_point)};
    const bool clips = spec_.activation == Activation::clip;
    if (clips || spec_.activation == Activation::relu) narrowing.min = records_.shared(SharedFields::min);
    if (clips) narrowing.max = records_.shared(SharedFields::max);
    narrow_to_bytes(emit_, values, spec_.type, narrowing);
  }
}

void OutputStage::look_up(isa::VectorSpan narrowed) const {
  isa::ByteTable::emit_look_up(emit_, narrowed[0], records_.shared(SharedFields::table), narrowed.subspan(1));
}

/// It starts from the bytes that would have been stored, so the bits are those of a convolution and then an add.
void OutputStage::add_residual(const Bundle& bundle, const PixelAt& residual) const {
  const isa::VectorSpan values = bundle.registers();
  const isa::Address factors = Emitter::member(arguments_, &StageArguments::sum);
  const SumOperands sum = SumOperands::at(factors);
  isa::unpack(emit_, values, spec_.type);
  for (int index = 0; index < bundle.count; ++index) {
    const Vector own = values[index];
    const auto other = emit_.vector();
    emit_.apply(isa::Unary::i32_to_f32, own);
    load_as_floats(emit_, other, bundle.tile, bundle.first + index, spec_.type, residual);
    if (spec_.residual == ResidualRole::b) {
      combine(emit_, own, other, sum);
    } else {
      combine(emit_, other, own, sum);
      emit_.move(own, other);
    }
  }
  round_to_bytes(emit_, values, spec_.type, within_bounds(Emitter::member(arguments_, &StageArguments::sum_bounds)),
                 Emitter::member(factors, &SumFactors::may_overflow));
}

}  // namespace qkiln::kernels
