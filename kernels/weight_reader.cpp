#include "kernels/weight_reader.h"

#include <algorithm>
#include <cstdlib>

namespace qkiln::kernels {

WeightReader::WeightReader(const WeightsView& view) : view_(view) {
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
  WeightMatrix matrix{.data = view_.first_of(outputs.begin),
                      .type = view_.type,
                      .outputs = outputs.size(),
                      .depth = filter().depth(),
                      .output_pitch = are_even ? view_.output_stride : 0,
                      .depth_pitch = tap_pitch_ == inputs * view_.input_stride ? view_.input_stride : 0,
                      .zero_points = view_.zero_points};
  if (inputs == 1) matrix.depth_pitch = tap_pitch_;
  if (group_outputs == 1) matrix.output_pitch = view_.group_stride;
  if (view_.zero_points.size() > 1) matrix.zero_points = view_.zero_points.subspan(outputs.begin, outputs.size());
  return matrix;
}

WeightMatrix WeightReader::gather(Range outputs, std::vector<std::uint8_t>& rows) const {
  WeightMatrix matrix = in_place(outputs);
  if (matrix.depth_pitch == 1 && matrix.output_pitch > 0) return matrix;
  const Index inputs = filter().group_inputs;
  rows.resize(matrix.outputs * matrix.depth);
  if (matrix.output_pitch == 1 && matrix.depth_pitch > 0) {
    transpose(matrix.data, matrix.depth_pitch, matrix.depth, matrix.outputs, rows.data(), matrix.depth);
  } else {
    for (Index output = outputs.begin; output < outputs.end; ++output) {
      const std::uint8_t* const first = view_.first_of(output);
      std::uint8_t* next = &rows[(output - outputs.begin) * matrix.depth];
      if (tap_pitch_ == 1) {
        transpose(first, view_.input_stride, inputs, std::ssize(tap_offsets_), next, inputs);
        continue;
      }
      for (const Index tap : tap_offsets_) {
        for (Index input = 0; input < inputs; ++input) *next++ = first[tap + input * view_.input_stride];
      }
    }
  }
  matrix.data = rows.data();
  matrix.output_pitch = matrix.depth;
  matrix.depth_pitch = 1;
  return matrix;
}

bool WeightReader::forms_matrix(Range outputs) const {
  const WeightMatrix matrix = in_place(outputs);
  return std::min(matrix.output_pitch, matrix.depth_pitch) == 1;
}

WeightMatrix WeightReader::matrix(Range outputs, std::vector<std::uint8_t>& spare) const {
  return forms_matrix(outputs) ? in_place(outputs) : gather(outputs, spare);
}

void WeightReader::read(Range outputs, WeightRows& rows) const {
  const WeightMatrix matrix = gather(outputs, rows.gathered_);
  rows.resize(matrix.outputs, matrix.depth);
  for (Index row = 0; row < matrix.outputs; ++row) {
    const auto centred = [sign_bit = matrix.sign_bit(), zero_point = matrix.unsigned_zero_point(row)](int weight) {
      return static_cast<std::int16_t>((weight ^ sign_bit) - zero_point);
    };
    std::transform(matrix.at(row, 0), matrix.at(row, matrix.depth), rows[row].begin(), centred);
  }
}

bool WeightReader::is_centred() const {
  const int middle = view_.type == DataType::s8 ? 0 : 0x80;
  return view_.zero_points.empty()
             ? middle == 0
             : std::ranges::all_of(view_.zero_points, [&](std::int32_t zero_point) { return zero_point == middle; });
}

template <class Predicate>
bool WeightReader::all_rows(const Predicate& holds) const {
  WeightRows rows;
  for (Index first = 0; first < filter().outputs(); first += segment_size) {
    read({first, std::min(first + segment_size, filter().outputs())}, rows);
    for (Index row = 0; row < rows.count(); ++row) {
      if (!holds(rows[row])) return false;
    }
  }
  return true;
}

bool WeightReader::fits_in_bytes() const {
  return is_centred() || all_rows([](std::span<const std::int16_t> row) {
           std::uint16_t bits = 0;
           for (const std::int16_t weight : row) bits |= static_cast<std::uint16_t>(weight - INT8_MIN);
           return bits <= UINT8_MAX;
         });
}

bool WeightReader::magnitudes_stay_within(Index limit) const {
  if (filter().depth() * (is_centred() ? -INT8_MIN : UINT8_MAX) <= limit) return true;
  return all_rows([&](std::span<const std::int16_t> row) {
    std::int32_t magnitudes = 0;  // The limit on a filter's depth keeps it in range.
    for (const std::int16_t weight : row) magnitudes += std::max(weight, static_cast<std::int16_t>(-weight));
    return magnitudes <= limit;
  });
}

}  // namespace qkiln::kernels
