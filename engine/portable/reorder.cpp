#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/data_type.h"
#include "engine/portable/elements.h"
#include "engine/portable/factory.h"

namespace qkiln::engine::portable {
namespace {

struct PlainValues final : Prepared<ReorderValues> {
  explicit PlainValues(const reorder::Problem& problem)
      : src_scales(problem.count_over(problem.options.src_scales)),
        src_zero_points(problem.count_over(problem.options.src_zero_points)),
        dst_scales(problem.count_over(problem.options.dst_scales)),
        dst_reciprocals(dst_scales.size()),
        dst_zero_points(problem.count_over(problem.options.dst_zero_points)) {}

  void fill(const ReorderValues& values) override {
    std::ranges::copy(values.src_scales, src_scales.begin());
    std::ranges::copy(values.src_zero_points, src_zero_points.begin());
    std::ranges::copy(values.dst_scales, dst_scales.begin());
    std::ranges::transform(dst_scales, dst_reciprocals.begin(), [](float scale) { return 1 / scale; });
    std::ranges::copy(values.dst_zero_points, dst_zero_points.begin());
    sum = values.sum;
  }

  std::vector<float> src_scales;
  std::vector<std::int32_t> src_zero_points;
  std::vector<float> dst_scales;
  std::vector<float> dst_reciprocals;
  std::vector<std::int32_t> dst_zero_points;
  Affine sum;
};

using Position = std::array<Index, MemoryDesc::max_rank>;

Index offset_in(const MemoryDesc& desc, Position position) {
  Index offset = desc.offset();
  Index stride = 1;
  for (std::size_t place = desc.blocks().size(); place-- > 0;) {
    const auto [axis, size] = desc.blocks()[place];
    offset += position[axis] % size * stride;
    position[axis] /= size;
    stride *= size;
  }
  for (int axis = 0; axis < desc.rank(); ++axis) offset += position[axis] * desc.strides()[axis];
  return offset;
}

/// A row is an element of the padded destination. With compensation, the one row is all of them.
Work work_of(const reorder::Problem& problem) {
  return problem.options.compensation ? plain_work(1, real(problem.elements())) : plain_work(problem.elements(), 1);
}

class PlainReorder final : public reorder::Kernel {
 public:
  explicit PlainReorder(reorder::Problem problem)
      : reorder::Kernel(backend_name, "reorder", work_of(problem)),
        problem_(std::move(problem)),
        src_bytes_(size_of(problem_.src.type())),
        dst_bytes_(size_of(problem_.dst.type())) {}

  [[gnu::cold]] std::unique_ptr<Prepared<ReorderValues>> make_values() const override {
    return std::make_unique<PlainValues>(problem_);
  }

  void run(const reorder::Call& call, const Share& share) const override {
    Range elements = share.rows;
    if (const auto& compensation = problem_.options.compensation) {
      std::fill_n(call.compensation, problem_.count_over(compensation->axes) * sizeof(std::int32_t), std::byte{0});
      elements = {0, problem_.elements()};
    }
    if (elements.size() == 0) return;
    const Dims& padded = problem_.dst.padded_dims();
    Position position{};
    Index rest = elements.begin;
    for (std::size_t axis = padded.size(); axis-- > 0; rest /= padded[axis]) position[axis] = rest % padded[axis];
    for (Index left = elements.size(); left > 0; --left) {
      write(call, position);
      for (std::size_t axis = padded.size(); axis-- > 0;) {
        if (++position[axis] < padded[axis]) break;
        position[axis] = 0;
      }
    }
  }

 private:
  void write(const reorder::Call& call, const Position& position) const {
    const DataType src_type = problem_.src.type();
    const DataType dst_type = problem_.dst.type();
    const Dims& dims = problem_.dst.dims();
    std::byte* dst = call.dst + offset_in(problem_.dst, position) * dst_bytes_;
    if (!std::equal(dims.begin(), dims.end(), position.begin(), std::greater())) {
      std::memset(dst, 0, dst_bytes_);
      return;
    }
    const std::byte* src = call.src + offset_in(problem_.src, position) * src_bytes_;
    if (!problem_.is_scaled() && src_type == dst_type) {
      std::memmove(dst, src, dst_bytes_);
    } else if (!problem_.is_scaled() && is_integer(src_type) && is_integer(dst_type)) {
      store_integer(dst_type, dst, load_integer(src_type, src));
    } else {
      convert(static_cast<const PlainValues*>(call.values), position, load_float(src_type, src), dst);
    }
    if (const auto& compensation = problem_.options.compensation) {
      std::byte* total = call.compensation + index_over(compensation->axes, position) * sizeof(std::int32_t);
      const Index term = Index{compensation->factor} * load_integer(dst_type, dst);
      store_integer(DataType::s32, total, static_cast<std::int32_t>(load_integer(DataType::s32, total) + term));
    }
  }

  void convert(const PlainValues* values, const Position& position, float value, std::byte* dst) const {
    const ReorderOptions& options = problem_.options;
    const DataType type = problem_.dst.type();
    if (options.src_zero_points) {
      value -= static_cast<float>(values->src_zero_points[index_over(*options.src_zero_points, position)]);
    }
    if (options.src_scales) value *= values->src_scales[index_over(*options.src_scales, position)];
    if (options.sum) value += (load_float(type, dst) - static_cast<float>(values->sum.zero_point)) * values->sum.scale;
    const float unscaled = value;
    float reciprocal = 1;
    if (options.dst_scales) {
      const Index index = index_over(*options.dst_scales, position);
      const bool divides = options.rounding == Rounding::divide_even || options.rounding == Rounding::divide_away;
      reciprocal = values->dst_reciprocals[index];
      value = divides ? value / values->dst_scales[index] : value * reciprocal;
    }
    if (!is_integer(type)) {
      store_float(type, dst, value);
      return;
    }
    const std::int32_t zero_point =
        options.dst_zero_points ? values->dst_zero_points[index_over(*options.dst_zero_points, position)] : 0;
    if (options.rounding == Rounding::reciprocal_zero_point_first && !std::isnan(value)) {
      store_integer(type, dst, round_even(value + static_cast<float>(zero_point)));
    } else if (options.rounding == Rounding::reciprocal_fused && !std::isnan(value)) {
      store_integer(type, dst, round_even(std::fma(unscaled, reciprocal, static_cast<float>(zero_point))));
    } else {
      store_integer(type, dst,
                    (options.rounding == Rounding::divide_away ? round_away : round_even)(value) + zero_point);
    }
  }

  Index index_over(Axes axes, const Position& position) const {
    Index index = 0;
    for (int axis = 0; axes.mask() >> axis != 0; ++axis) {
      if ((axes.mask() >> axis & 1U) != 0) index = index * problem_.dst.dims()[axis] + position[axis];
    }
    return index;
  }

  reorder::Problem problem_;
  int src_bytes_;
  int dst_bytes_;
};

}  // namespace

std::unique_ptr<reorder::Kernel> Factory::make(const reorder::Problem& problem, PlanReport& /*report*/) const {
  return std::make_unique<PlainReorder>(problem);
}

}  // namespace qkiln::engine::portable
