#include "kernels/weight_reader.h"

#include <algorithm>
#include <cstdlib>

namespace qkiln::kernels {
namespace {

/// As a word, for the compiler to vectorize.
std::int16_t magnitude(std::int16_t weight) { return std::max(weight, static_cast<std::int16_t>(-weight)); }

}  // namespace

WeightReader::WeightReader(const WeightsView& view, CopyTap computed) : view_(view), computed_(std::move(computed)) {
  if (computed_) return;
  const Window& window = view.filter.window;
  for (Index z = 0; z < window[0].kernel; ++z) {
    for (Index y = 0; y < window[1].kernel; ++y) {
      for (Index x = 0; x < window[2].kernel; ++x) {
        tap_offsets_.push_back(z * view.tap_strides[0] + y * view.tap_strides[1] + x * view.tap_strides[2]);
      }
    }
  }
  tap_pitch_ = tap_offsets_.size() > 1 ? tap_offsets_[1] : filter().group_inputs * view.input_stride;
  const auto is_uneven = [&](Index first, Index next) { return next - first != tap_pitch_; };
  if (std::ranges::adjacent_find(tap_offsets_, is_uneven) != tap_offsets_.end()) tap_pitch_ = 0;
}

WeightMatrix WeightReader::in_place(Range outputs) const {
  const Index inputs = filter().group_inputs;
  const Index group_outputs = filter().group_outputs;
  const bool are_even = outputs.begin / group_outputs == (outputs.end - 1) / group_outputs ||
                        view_.group_stride == group_outputs * view_.output_stride;
  WeightMatrix matrix{.data = computed_ ? nullptr : view_.first_of(outputs.begin),
                      .type = view_.type,
                      .outputs = outputs.size(),
                      .depth = filter().depth(),
                      .output_pitch = are_even ? view_.output_stride : 0,
                      .depth_pitch = tap_pitch_ == inputs * view_.input_stride ? view_.input_stride : 0,
                      .zero_points = view_.zero_points};
  if (inputs == 1) matrix.depth_pitch = tap_pitch_;
  if (group_outputs == 1) matrix.output_pitch = view_.group_stride;
  if (computed_) matrix.output_pitch = matrix.depth_pitch = 0;
  if (view_.zero_points.size() > 1) matrix.zero_points = view_.zero_points.subspan(outputs.begin, outputs.size());
  return matrix;
}

void WeightReader::copy_tap(Index output, Index tap, Range inputs, std::uint8_t* to) const {
  if (computed_) {
    computed_(output, tap, inputs, to);
    return;
  }
  const std::uint8_t* const first = view_.first_of(output) + tap_offsets_[tap];
  if (view_.input_stride == 1) {
    std::copy(first + inputs.begin, first + inputs.end, to);
    return;
  }
  for (Index input = inputs.begin, stride = view_.input_stride; input < inputs.end; ++input) {
    *to++ = first[input * stride];
  }
}

void WeightReader::copy_row(Index output, Range weights, std::uint8_t* to) const {
  const Index inputs = filter().group_inputs;
  const auto copy_taps = [&](Range some) {
    for_each_stretch(some, inputs, [&](Index tap, Range own) {
      copy_tap(output, tap, own, to + (tap * inputs + own.begin - weights.begin));
    });
  };
  const Range whole_taps{ceil_div(weights.begin, inputs), weights.end / inputs};
  if (tap_pitch_ != 1 || whole_taps.size() < 2) {
    copy_taps(weights);
    return;
  }
  copy_taps({weights.begin, whole_taps.begin * inputs});
  transpose(view_.first_of(output) + whole_taps.begin, view_.input_stride, inputs, whole_taps.size(),
            to + (whole_taps.begin * inputs - weights.begin), inputs);
  copy_taps({whole_taps.end * inputs, weights.end});
}

WeightMatrix WeightReader::rows(Range outputs, Range weights, std::vector<std::uint8_t>& spare) const {
  WeightMatrix matrix = in_place(outputs).block({0, outputs.size()}, weights);
  if (matrix.depth_pitch == 1 && matrix.output_pitch > 0) return matrix;
  spare.resize(matrix.outputs * matrix.depth);
  if (matrix.output_pitch == 1 && matrix.depth_pitch > 0) {
    transpose(matrix.data, matrix.depth_pitch, matrix.depth, matrix.outputs, spare.data(), matrix.depth);
  } else {
    for (Index row = 0; row < matrix.outputs; ++row) copy_row(outputs.begin + row, weights, &spare[row * matrix.depth]);
  }
  matrix.data = spare.data();
  matrix.output_pitch = matrix.depth;
  matrix.depth_pitch = 1;
  return matrix;
}

bool WeightReader::forms_matrix(Range outputs) const {
  const WeightMatrix matrix = in_place(outputs);
  return std::min(matrix.output_pitch, matrix.depth_pitch) == 1;
}

WeightMatrix WeightReader::matrix(Range outputs, Range weights, std::vector<std::uint8_t>& spare) const {
  return forms_matrix(outputs) ? in_place(outputs).block({0, outputs.size()}, weights) : rows(outputs, weights, spare);
}

bool WeightReader::is_centred() const {
  const int middle = view_.type == DataType::s8 ? 0 : 0x80;
  return view_.zero_points.empty()
             ? middle == 0
             : std::ranges::all_of(view_.zero_points, [&](std::int32_t zero_point) { return zero_point == middle; });
}

template <class Predicate>
bool WeightReader::all_rows(const Predicate& holds) const {
  std::vector<std::uint8_t> spare;
  for (Index first = 0; first < filter().outputs(); first += segment_size) {
    const WeightMatrix some =
        rows({first, std::min(first + segment_size, filter().outputs())}, {0, filter().depth()}, spare);
    for (Index row = 0; row < some.outputs; ++row) {
      const auto centred = [sign_bit = some.sign_bit(), zero_point = some.unsigned_zero_point(row)](int weight) {
        return static_cast<std::int16_t>((weight ^ sign_bit) - zero_point);
      };
      if (!holds(std::span(some.at(row, 0), some.depth), centred)) return false;
    }
  }
  return true;
}

bool WeightReader::fits_in_bytes() const {
  const auto row_fits = [](std::span<const std::uint8_t> row, const auto& centred) {
    std::uint16_t bits = 0;
    for (const std::uint8_t weight : row) bits |= static_cast<std::uint16_t>(centred(weight) - INT8_MIN);
    return bits <= UINT8_MAX;
  };
  if (!fits_in_bytes_) fits_in_bytes_ = is_centred() || all_rows(row_fits);
  return *fits_in_bytes_;
}

bool WeightReader::fits_in_bytes_with_either_sign() const {
  return all_rows([](std::span<const std::uint8_t> row, const auto& centred) {
    std::int16_t bits = 0;
    for (const std::uint8_t weight : row) bits |= magnitude(centred(weight));
    return bits <= INT8_MAX;
  });
}

bool WeightReader::magnitudes_stay_within(Index limit) const {
  if (filter().depth() * (is_centred() ? -INT8_MIN : UINT8_MAX) <= limit) return true;
  return all_rows([&](std::span<const std::uint8_t> row, const auto& centred) {
    std::int32_t magnitudes = 0;  // The limit on a filter's depth keeps it in range.
    for (const std::uint8_t weight : row) magnitudes += magnitude(centred(weight));
    return magnitudes <= limit;
  });
}

}  // namespace qkiln::kernels
