#include "kernels/elementwise/driver.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "base/data_type.h"
#include "base/lists.h"

namespace qkiln::kernels::elementwise {
namespace {

/// The work's rows are the code's: `joined` pixels of one image, or what is left of it. Its panels are `panel_length`
/// channels, and there are several only if a row is one pixel.
struct Plan {
  ElementwiseProblem problem;
  Index joined = 1;
  Index panel_length = 0;

  [[nodiscard]] bool repeats_b() const { return reads_b(problem.kind) && problem.b_shape != OperandShape::tensor; }
  [[nodiscard]] bool repeats_values() const { return repeats_b() || problem.kind == ElementwiseKind::scale_shift; }
  /// A row of one pixel reads its `b` where it lies.
  [[nodiscard]] bool copies_b() const { return repeats_b() && (joined > 1 || problem.b_shape == OperandShape::scalar); }
  [[nodiscard]] Index image_rows() const { return ceil_div(problem.pixels, joined); }
};

Plan make_plan(const ElementwiseProblem& given, const isa::Target& target) {
  const isa::ElementwiseTuning& tuning = target.tuning.elementwise;
  Plan plan{given};
  ElementwiseProblem& problem = plan.problem;
  const bool b_is_tensor = reads_b(problem.kind) && !plan.repeats_b();
  const bool has_gaps = std::max({problem.a_pixel_stride, problem.dst_pixel_stride,
                                  b_is_tensor ? problem.b_pixel_stride : 0}) > problem.channels;
  if (problem.b_shape != OperandShape::per_image_and_channel) problem.pixels *= std::exchange(problem.batch, 1);

  const Index longest = plan.repeats_values() ? most_repeated : tuning.longest_row;
  if (!has_gaps && (!plan.repeats_values() || problem.b_shape == OperandShape::scalar)) {
    problem.pixels *= problem.channels;
    problem.channels = problem.a_pixel_stride = problem.b_pixel_stride = problem.dst_pixel_stride = 1;
  }
  if (!has_gaps) {
    // Repeating values takes time too, so such rows are no longer than it takes to end at a whole vector.
    const Index whole_vectors = target.vector_bytes / std::gcd<Index>(problem.channels, target.vector_bytes);
    const Index wanted = ceil_div(plan.repeats_values() ? tuning.least_row : longest, problem.channels);
    const Index most = std::max<Index>(longest / problem.channels, 1);
    plan.joined = std::min({round_up(wanted, whole_vectors), most, problem.pixels});
  }
  const bool copies_values = plan.copies_b() || problem.kind == ElementwiseKind::scale_shift;
  plan.panel_length = even_block(plan.joined * problem.channels, copies_values ? most_repeated : tuning.longest_row,
                                 target.vector_bytes);
  return plan;
}

Work work_of(const Plan& plan, const isa::Target& target) {
  const isa::Cycles& cycles = target.tuning.cycles;
  const Index length = plan.joined * plan.problem.channels;
  const Index panels = ceil_div(length, plan.panel_length);
  return {.rows = plan.problem.batch * plan.image_rows(),
          .panels = panels,
          .cycles_each = real(ceil_div(length, target.lanes())) / real(panels) * cycles.output,
          .cycles_per_row = cycles.move};
}

/// Fills `row` with a list's values for these channels, again and again. Each goes through `convert` once.
template <class Value, class Convert = std::identity>
void repeat(std::span<Value> row, Range channels, std::span<const Value> list, Value if_none = {},
            Convert convert = {}) {
  if (list.size() <= 1) {
    std::ranges::fill(row, convert(for_channel(list, 0, if_none)));
    return;
  }
  const auto period = std::min<std::size_t>(channels.size(), row.size());
  std::copy_n(&list[channels.begin], period, row.data());
  for (Value& value : row.first(period)) value = convert(value);
  for (std::size_t done = period; done < row.size(); done *= 2) {
    std::copy_n(row.data(), std::min(done, row.size() - done), &row[done]);
  }
}

class Driver final : public ElementwiseKernel {
 public:
  Driver(const Plan& plan, const isa::Target& target, isa::SharedCode code)
      : Kernel(target.name, to_string(plan.problem.kind), work_of(plan, target)),
        plan_(plan),
        problem_(plan_.problem),
        target_(target),
        code_(std::move(code)) {}

  void run(const ElementwiseCall& call, const Share& share) const override {
    // These are large, and only what is filled is read.
    RowValues row_values;
    std::array<std::byte, most_repeated> repeated_b;
    const std::optional<isa::ByteTable> table = table_of(call.values);
    Arguments arguments = common_arguments(call);
    arguments.row_values = &row_values;
    arguments.table = table ? &*table : nullptr;

    for (Index panel = share.panels.begin; panel < share.panels.end; ++panel) {
      const Index first = panel * plan_.panel_length;
      const Index length = std::min(plan_.panel_length, plan_.joined * problem_.channels - first);
      const Range channels{first, std::min(first + length, problem_.channels)};
      if (problem_.kind == ElementwiseKind::scale_shift) fill(row_values, length, channels, call.values, arguments);
      for_each_stretch(share.rows, plan_.image_rows(), [&](Index image, Range rows) {
        if (plan_.repeats_b()) {
          const std::span b(call.b + image * problem_.b_pixel_stride,
                            problem_.b_shape == OperandShape::scalar ? 1 : problem_.channels);
          if (plan_.copies_b()) repeat(std::span(repeated_b.data(), length), channels, b);
          arguments.b = plan_.copies_b() ? repeated_b.data() : &b[first];
        }
        const Index whole_end = std::min(rows.end, problem_.pixels / plan_.joined);
        run_rows(call, arguments, image, {rows.begin, whole_end}, {first, first + length});
        run_rows(call, arguments, image, {whole_end, rows.end},
                 {0, problem_.pixels % plan_.joined * problem_.channels});
      });
    }
  }

 private:
  void run_rows(const ElementwiseCall& call, Arguments arguments, Index image, Range rows, Range elements) const {
    if (rows.size() == 0) return;
    const Index pixel = image * problem_.pixels + rows.begin * plan_.joined;
    const auto gap = [&](Index stride) { return plan_.joined * stride - elements.size(); };
    arguments.rows = rows.size();
    arguments.length = elements.size();
    arguments.a = call.a + pixel * problem_.a_pixel_stride + elements.begin;
    arguments.a_gap = gap(problem_.a_pixel_stride);
    arguments.dst = call.dst + pixel * problem_.dst_pixel_stride + elements.begin;
    arguments.dst_gap = gap(problem_.dst_pixel_stride);
    arguments.b_gap = gap(plan_.repeats_b() ? 0 : problem_.b_pixel_stride);
    if (reads_b(problem_.kind) && !plan_.repeats_b()) {
      arguments.b = call.b + pixel * problem_.b_pixel_stride + elements.begin;
    }
    code_->call(Spec::rows, arguments);
  }

  [[nodiscard]] std::optional<isa::ByteTable> table_of(const ElementwiseValues& values) const {
    if (problem_.kind != ElementwiseKind::table) return std::nullopt;
    isa::ByteTable::Entries by_bits{};
    const auto* const entries = static_cast<const std::uint8_t*>(values.table.data);
    const std::size_t first = problem_.src_type == DataType::s8 ? by_bits.size() / 2 : 0;
    std::rotate_copy(entries, entries + first, entries + by_bits.size(), by_bits.begin());
    return isa::ByteTable(target_, by_bits);
  }

  [[nodiscard]] std::int32_t may_overflow(const ElementwiseCall& call) const {
    // A byte less its zero point is at most this.
    constexpr double span = UINT8_MAX;
    if (problem_.kind == ElementwiseKind::multiply) return may_overflow_at(span * span * std::abs(call.product.ratio));
    if (problem_.kind != ElementwiseKind::scale_shift) return call.sum.may_overflow;
    if (problem_.pixels < target_.tuning.elementwise.least_pixels_to_scan) return 1;
    const auto most = [](std::span<const float> list) { return std::max<double>(largest_magnitude(list), 1); };
    const ElementwiseValues& values = call.values;
    return may_overflow_at((span * most(values.multipliers) + most(values.addends)) * most(values.slopes));
  }

  [[nodiscard]] Arguments common_arguments(const ElementwiseCall& call) const {
    const ElementwiseValues& values = call.values;
    const bool per_channel = values.clip_min.size() > 1 || values.clip_max.size() > 1;
    const auto bound = [&](std::span<const float> list, float none) {
      return stored_bound(per_channel || list.empty() ? none : list[0], problem_.dst_type);
    };
    return {.sum = call.sum,
            .product = call.product,
            .bounds = ByteBounds::of(bound(values.clip_min, -HUGE_VALF), bound(values.clip_max, HUGE_VALF)),
            .may_overflow = may_overflow(call),
            .a_zero_point = values.a.zero_point,
            .dst_zero_point = in_both_words(values.dst.zero_point),
            .has_slopes = values.slopes.empty() ? 0 : 1,
            .has_min_and_max = per_channel ? 1 : 0};
  }

  void fill(RowValues& row, Index length, Range channels, const ElementwiseValues& values,
            const Arguments& arguments) const {
    const auto copy = [&](RowValues::List& to, std::span<const float> list, float none) {
      repeat(std::span(to.data(), length), channels, list, none);
    };
    const auto copy_bounds = [&](RowValues::List& to, std::span<const float> list, float none) {
      repeat(std::span(to.data(), length), channels, list, none, [&](float bound) {
        return static_cast<float>(stored_bound(bound, problem_.dst_type) - values.dst.zero_point);
      });
    };
    copy(row.multipliers, values.multipliers, 1);
    copy(row.addends, values.addends, 0);
    if (arguments.has_slopes != 0) copy(row.slopes, values.slopes, 1);
    if (arguments.has_min_and_max == 0) return;
    copy_bounds(row.min, values.clip_min, -HUGE_VALF);
    copy_bounds(row.max, values.clip_max, HUGE_VALF);
  }

  Plan plan_;
  const ElementwiseProblem& problem_;
  const isa::Target& target_;
  isa::SharedCode code_;
};

}  // namespace

std::unique_ptr<ElementwiseKernel> make_kernel(const ElementwiseProblem& problem, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(make_plan(problem, target), target, std::move(code));
}

}  // namespace qkiln::kernels::elementwise
