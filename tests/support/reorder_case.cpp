#include "support/reorder_case.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <sstream>
#include <utility>

#include "support/backends.h"
#include "support/checks.h"
#include "support/elements.h"

namespace qkiln::testing {
namespace {

bool includes(const std::optional<Axes>& axes, std::size_t axis) { return axes && ((axes->mask() >> axis) & 1U) != 0; }

std::size_t value_count(const std::optional<Axes>& axes, const Dims& dims) {
  std::size_t count = axes ? 1 : 0;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) count *= includes(axes, axis) ? dims[axis] : 1;
  return count;
}

std::int64_t value_index(const std::optional<Axes>& axes, const Dims& dims, const Dims& index) {
  std::int64_t position = 0;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (includes(axes, axis)) position = (position * dims[axis]) + index[axis];
  }
  return position;
}

/// The scales and zero points of one element.
struct Meanings {
  Affine src;
  Affine dst;
};

Meanings meanings_at(const ReorderProblem& problem, const ReorderValues& values, const Dims& index) {
  const auto at = [&]<class T>(const std::optional<Axes>& axes, std::span<const T> list, T otherwise) {
    return axes ? list[value_index(axes, problem.src.dims(), index)] : otherwise;
  };
  const ReorderOptions& options = problem.options;
  return {{at(options.src_scales, values.src_scales, 1.0F), at(options.src_zero_points, values.src_zero_points, 0)},
          {at(options.dst_scales, values.dst_scales, 1.0F), at(options.dst_zero_points, values.dst_zero_points, 0)}};
}

template <class Visit>
void for_each_index(const Dims& dims, const Visit& visit) {
  Dims index(dims.size());
  for (std::int64_t left = product(dims); left > 0; --left, advance(index, dims)) visit(index);
}

bool has_values(const ReorderOptions& options) {
  return options.src_scales || options.src_zero_points || options.dst_scales || options.dst_zero_points || options.sum;
}

float real_value(double stored, Affine meaning) {
  return (static_cast<float>(stored) - static_cast<float>(meaning.zero_point)) * meaning.scale;
}

/// What is stored for `v`, before saturation or rounding to a shorter float.
double quantize(float v, Affine dst, Rounding rounding, DataType type) {
  const bool divides = rounding == Rounding::divide_even || rounding == Rounding::divide_away;
  const float scaled = divides ? v / dst.scale : v * (1 / dst.scale);
  if (!is_integer(type)) return scaled;
  if (std::isnan(scaled)) return dst.zero_point;
  if (rounding == Rounding::reciprocal_zero_point_first) {
    return std::nearbyint(scaled + static_cast<float>(dst.zero_point));
  }
  if (rounding == Rounding::reciprocal_fused) {
    return std::nearbyint(std::fma(v, 1 / dst.scale, static_cast<float>(dst.zero_point)));
  }
  const double whole = rounding == Rounding::divide_away ? std::round(scaled) : std::nearbyint(scaled);
  return whole + dst.zero_point;
}

float draw_scale(Parameters parameters, Random& random) {
  if (parameters == Parameters::ties) return std::ldexp(1.0F, random.int32(-2, 2));
  if (parameters == Parameters::extreme && random.one_in(2)) {
    return random.one_of({1e-45F, 1e-39F, -1e-38F, 1e-20F, -1.0F, 1e20F, 1e38F, -float_max, float_max});
  }
  return random.real(0.01, 1.5);
}

std::int32_t draw_zero_point(DataType type, Parameters parameters, Random& random) {
  if (parameters == Parameters::extreme) return random_zero_point(type, random);
  return (type == DataType::u8 ? 128 : 0) + random.int32(-100, 100);
}

double edge_value(Random& random) {
  const auto magnitude = random.one_of<double>(
      {0,          1e-45,   1e-39, 0x1p-25,   0x1.8p-24, 0x1p-14,      0.49999997F, 0.5,        127.5,
       255.5,      32767.5, 65504, 65519.996, 65520,     0x1p22 + 0.5, 0x1p23 + 1,  0x1p24 + 1, 0x1p31 - 128,
       0x1p31 - 1, 0x1p31,  3e9,   0x1p32,    0x1p63,    float_max,    INFINITY,    NAN});
  return random.one_in(2) ? -magnitude : magnitude;
}

/// A source value, aimed at a place in the destination's range.
double draw_element(const ReorderProblem& problem, const Meanings& meanings, Random& random) {
  if (random.one_in(problem.awkward_one_in)) return edge_value(random);
  const double reach = size_of(problem.dst.type()) == 1 ? 200 : std::ldexp(1, random.int32(4, 24));
  const bool near_tie = random.one_in(problem.awkward_one_in);
  const double target = near_tie ? std::floor(random.real(-reach, reach)) + 0.5 : random.real(-reach, reach);
  const auto value = static_cast<float>((target * meanings.dst.scale / meanings.src.scale) + meanings.src.zero_point);
  return near_tie ? std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) + random.int32(-2, 2)) : value;
}

}  // namespace

std::string to_string(const ReorderProblem& problem) {
  const ReorderOptions& options = problem.options;
  std::ostringstream text;
  const auto print = [&](const char* name, const std::optional<Axes>& axes) {
    if (axes) text << ' ' << name << "=mask:" << axes->mask();
  };
  text << problem.src << " -> " << problem.dst << ' ' << to_string(options.rounding);
  print("src_scales", options.src_scales);
  print("src_zero_points", options.src_zero_points);
  print("dst_scales", options.dst_scales);
  print("dst_zero_points", options.dst_zero_points);
  if (options.compensation) print("compensation", options.compensation->axes);
  text << (options.sum ? " sum" : "") << (problem.in_place ? " in_place" : "")
       << " parameters=" << to_string(problem.parameters) << " awkward_one_in=" << problem.awkward_one_in
       << " seed=" << problem.seed;
  return text.str();
}

ReorderOptions scaled(DataType src, DataType dst, Axes axes, Rounding rounding) {
  ReorderOptions options{.src_scales = axes, .dst_scales = axes, .rounding = rounding};
  if (is_integer(src)) options.src_zero_points = axes;
  if (is_integer(dst)) options.dst_zero_points = axes;
  return options;
}

ReorderCase::ReorderCase(ReorderProblem problem) : problem_(std::move(problem)) {
  Random random(problem_.seed);
  draw_values(random);
  draw_elements(random);
  compute_expected();
}

void ReorderCase::draw_values(Random& random) {
  const ReorderOptions& options = problem_.options;
  const Parameters parameters = problem_.parameters;
  const auto draw = [&](auto& list, const std::optional<Axes>& axes, const auto& one) {
    list.resize(value_count(axes, problem_.src.dims()));
    std::ranges::generate(list, one);
  };
  const auto scale = [&] { return draw_scale(parameters, random); };
  const auto dst_zero_point = [&] { return draw_zero_point(problem_.dst.type(), parameters, random); };
  draw(src_scales_, options.src_scales, scale);
  draw(dst_scales_, options.dst_scales, scale);
  draw(src_zero_points_, options.src_zero_points,
       [&] { return draw_zero_point(problem_.src.type(), parameters, random); });
  draw(dst_zero_points_, options.dst_zero_points, dst_zero_point);
  if (options.sum) sum_ = {scale(), is_integer(problem_.dst.type()) ? dst_zero_point() : 0};
}

void ReorderCase::draw_elements(Random& random) {
  // Gaps and padding keep these random bits, and so do some elements, for the sake of NaN payloads and wide integers.
  source_.resize(problem_.src.size_bytes());
  random.fill(source_);
  const DataType type = problem_.src.type();
  if (size_of(type) > 1) {
    const ReorderValues lists = values();
    for_each_index(problem_.src.dims(), [&](const Dims& index) {
      if (random.one_in(problem_.awkward_one_in)) return;
      const double value = draw_element(problem_, meanings_at(problem_, lists, index), random);
      if (is_integer(type) && std::isnan(value)) return;
      store(source_, type, problem_.src.offset_of(index), is_integer(type) ? std::trunc(value) : value);
    });
  }
  old_dst_ = problem_.in_place ? source_ : Bytes(problem_.dst.size_bytes(), GuardedBuffer::junk);
  if (problem_.in_place || !problem_.options.sum) return;
  random.fill(old_dst_);
  for_each_index(problem_.dst.dims(), [&](const Dims& index) {
    if (size_of(problem_.dst.type()) == 1 || random.one_in(problem_.awkward_one_in)) return;
    store(old_dst_, problem_.dst.type(), problem_.dst.offset_of(index), random.int32(-300, 300));
  });
}

bool ReorderCase::copies_bits() const {
  return problem_.src.type() == problem_.dst.type() && !has_values(problem_.options);
}

void ReorderCase::compute_expected() {
  const MemoryDesc& src = problem_.src;
  const MemoryDesc& dst = problem_.dst;
  const ReorderOptions& options = problem_.options;
  const ReorderValues lists = values();
  const bool is_exact = is_integer(src.type()) && is_integer(dst.type()) && !has_values(options);
  const std::optional<Axes> summed = options.compensation ? std::optional(options.compensation->axes) : std::nullopt;
  const int width = size_of(dst.type());
  std::vector<std::uint32_t> sums(value_count(summed, dst.dims()));

  Bytes& output = expected_.dst = old_dst_;
  if (dst.padded_dims() != dst.dims()) {
    for_each_index(dst.padded_dims(), [&](const Dims& index) { store(output, dst.type(), dst.offset_of(index), 0); });
  }
  for_each_index(dst.dims(), [&](const Dims& index) {
    const std::int64_t from = src.offset_of(index);
    const std::int64_t to = dst.offset_of(index);
    if (copies_bits()) {
      std::copy_n(&source_.at(from * width), width, &output.at(to * width));
    } else if (is_exact) {
      store(output, dst.type(), to, load(source_, src.type(), from));
    } else {
      const Meanings meanings = meanings_at(problem_, lists, index);
      float v = real_value(load(source_, src.type(), from), meanings.src);
      if (options.sum) v += real_value(load(old_dst_, dst.type(), to), sum_);
      store(output, dst.type(), to, quantize(v, meanings.dst, options.rounding, dst.type()));
    }
    if (summed) {
      const auto stored = static_cast<std::int64_t>(load(output, dst.type(), to));
      sums[value_index(summed, dst.dims(), index)] += static_cast<std::uint32_t>(stored * options.compensation->factor);
    }
  });
  if (!copies_bits()) unify_nans(output, dst.type());
  expected_.compensation.resize(sums.size() * sizeof(std::int32_t));
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
    store(expected_.compensation, DataType::s32, i, static_cast<std::int32_t>(sums[i]));
  }
}

ReorderValues ReorderCase::values() const {
  return {src_scales_, src_zero_points_, dst_scales_, dst_zero_points_, sum_};
}

Reorder ReorderCase::plan(const Engine& engine) const { return {problem_.src, problem_.dst, problem_.options, engine}; }

ReorderOutput ReorderCase::run(const Reorder& reorder, const ReorderScales& scales, Placement placement,
                               Sharing sharing) const {
  const GuardedBuffer src(source_, placement);
  const GuardedBuffer dst(old_dst_, placement);
  const GuardedBuffer compensation(reorder.compensation_bytes(), placement);
  const ReorderBuffers buffers{problem_.in_place ? dst : src, dst, compensation};
  if (sharing.parts == 0) reorder.run(buffers, scales, sharing.executor);
  for (int index = sharing.parts; index-- > 0;) reorder.run_part(buffers, scales, {index, sharing.parts});
  EXPECT_TRUE(same_elements(src, source_, DataType::u8)) << reorder.kernel_name() << " wrote to its source";
  return {dst.contents(), compensation.contents()};
}

::testing::AssertionResult ReorderCase::is_right(ReorderOutput output) const {
  if (!copies_bits() && output.dst != expected_.dst) unify_nans(output.dst, problem_.dst.type());
  ::testing::AssertionResult result = same_elements(output.dst, expected_.dst, problem_.dst.type());
  if (!result) return result;
  return same_elements(output.compensation, expected_.compensation, DataType::s32) << " in the compensation";
}

::testing::AssertionResult ReorderCase::follows_the_formulas(std::span<const Placement> placements,
                                                             Sharing sharing) const {
  return check_each_isa(portable_and_tested_isas(), to_string(problem_), [&](const Engine& engine) {
    const Reorder reorder = plan(engine);
    const ReorderScales scales(reorder, values());
    return check_kernel(engine, reorder.kernel_name(), placements,
                        [&](Placement placement) { return is_right(run(reorder, scales, placement, sharing)); });
  });
}

}  // namespace qkiln::testing
