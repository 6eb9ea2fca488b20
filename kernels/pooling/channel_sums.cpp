#include "kernels/pooling/channel_sums.h"

#include <algorithm>
#include <array>

#include "isa/emitter.h"

namespace qkiln::kernels::pooling {
namespace {

using isa::Op;

/// So many bytes add up within a word, of which a vector has twice as many as it has lanes.
constexpr Index most_rows = 128;

struct SumArguments {
  const std::byte* src = nullptr;
  Index rows = 0;
  Index pitch = 0;
  Index length = 0;
  std::int16_t* sums = nullptr;  ///< One for each byte of a row.
};

constexpr isa::Entry<SumArguments> sum_rows{0};

void emit_block(isa::Emitter& emit, DataType type, isa::Scalar src, isa::Scalar dst, int count) {
  const int per_vector = std::min(count, emit.vector_bytes() / 2);
  const isa::Vectors sums = emit.vectors(count / per_vector);
  const auto values = emit.vector();
  const auto row = emit.copy_of(src);
  for (const isa::Vector sum : sums) emit.zero(sum);
  emit.repeat(emit.argument(&SumArguments::rows), [&] {
    for (int v = 0; v < sums.size(); ++v) {
      emit.load_widened(values, at(row, v * per_vector), type, 2, per_vector);
      emit.apply(Op::add_i16, sums[v], values);
    }
    emit.add(row, emit.argument(&SumArguments::pitch));
  });
  for (int v = 0; v < sums.size(); ++v) emit.store_partial(at(dst, v * per_vector * 2), sums[v], per_vector * 2);
  emit.add(src, count);
  emit.add(dst, count * 2);
}

/// A row of the work is a pixel.
class SumDriver final : public ChannelSumKernel {
 public:
  SumDriver(const ChannelSumProblem& problem, const isa::Target& target, isa::SharedCode code)
      : Kernel(target.name, "channel_sums",
               {.rows = problem.pixels,
                .cycles_each = real(2 * problem.channels) / target.vector_bytes * target.tuning.cycles.move}),
        problem_(problem),
        code_(std::move(code)) {}

  void run(const ChannelSumCall& call, const Share& share) const override {
    const Index channels = std::ssize(call.totals);
    // Pixels without gaps are joined into rows, which fills the lanes at any channel count.
    const Index joined = problem_.pitch == channels ? ChannelSumProblem::most_channels / channels : 1;
    Totals totals{};
    const Index whole_end = share.rows.end - share.rows.size() % joined;
    for (Index first = share.rows.begin; first < whole_end; first += most_rows * joined) {
      add_rows(call, first, std::min(most_rows, (whole_end - first) / joined), joined, totals);
    }
    if (whole_end < share.rows.end) add_rows(call, whole_end, 1, share.rows.end - whole_end, totals);
    // A locked addition takes as long as summing several hundred pixels.
    const bool is_alone = share.rows.size() == problem_.pixels;
    for (Index channel = 0; channel < channels; ++channel) {
      std::int64_t total = 0;
      for (Index pixel = 0; pixel < joined; ++pixel) total += totals[pixel * channels + channel];
      if (is_alone) {
        call.totals[channel].store(total, std::memory_order_relaxed);
      } else {
        call.totals[channel].fetch_add(total, std::memory_order_relaxed);
      }
    }
  }

 private:
  using Totals = std::array<std::int64_t, ChannelSumProblem::most_channels>;

  void add_rows(const ChannelSumCall& call, Index first_pixel, Index rows, Index pixels_each, Totals& totals) const {
    std::array<std::int16_t, ChannelSumProblem::most_channels> sums;
    const Index length = pixels_each * std::ssize(call.totals);
    code_->call(sum_rows, {.src = call.src + first_pixel * problem_.pitch,
                           .rows = rows,
                           .pitch = pixels_each * problem_.pitch,
                           .length = length,
                           .sums = sums.data()});
    for (Index index = 0; index < length; ++index) totals[index] += sums[index];
  }

  ChannelSumProblem problem_;
  isa::SharedCode code_;
};

}  // namespace

isa::Assembly generate(const SumSpec& spec, const isa::Target& target) {
  isa::Emitter emit(target);
  emit.function(sum_rows, [&] {
    const auto src = emit.scalar(&SumArguments::src);
    const auto dst = emit.scalar(&SumArguments::sums);
    const auto remaining = emit.scalar(&SumArguments::length);
    for (int count = 4 * emit.vector_bytes(); count > 0; count /= 2) {
      emit.consume(remaining, count, [&] { emit_block(emit, spec.type, src, dst, count); });
    }
  });
  return emit.finish();
}

std::string name_of(const SumSpec& spec) { return join({"channel_sums_", spec.type}); }

std::unique_ptr<ChannelSumKernel> make_kernel(const ChannelSumProblem& problem, const isa::Target& target,
                                              isa::SharedCode code) {
  return std::make_unique<SumDriver>(problem, target, std::move(code));
}

}  // namespace qkiln::kernels::pooling
