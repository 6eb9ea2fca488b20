#include "kernels/weight_reader.h"

#include <algorithm>
#include <cstdlib>

namespace qkiln::kernels {
namespace {

/// Flipping this bit makes a weight unsigned.
int sign_bit_of(DataType type) { return type == DataType::s8 ? 0x80 : 0; }

}  // namespace

WeightRows WeightRows::columns(Range range) const {
  WeightRows some(count_, range.size());
  for (Index row = 0; row < count_; ++row) std::copy_n(&(*this)[row][range.begin], range.size(), some[row].begin());
  return some;
}

WeightReader::WeightReader(const WeightsView& view) : view_(view) {
  const Window& window = view.filter.window;
  for (Index z = 0; z < window[0].kernel; ++z) {
    for (Index y = 0; y < window[1].kernel; ++y) {
      for (Index x = 0; x < window[2].kernel; ++x) {
        tap_offsets_.push_back(z * view.tap_strides[0] + y * view.tap_strides[1] + x * view.tap_strides[2]);
      }
    }
  }
}

void WeightReader::read(Range outputs, WeightRows& rows) const {
  const Index inputs = filter().group_inputs;
  const Index stride = view_.input_stride;
  const int sign_bit = sign_bit_of(view_.type);
  rows.resize(outputs.size(), filter().depth());
  for (Index output = outputs.begin; output < outputs.end; ++output) {
    const int zero_point = for_channel(view_.zero_points, output) + sign_bit;
    const auto centred = [=](std::uint8_t weight) {
      return static_cast<std::int16_t>((weight ^ sign_bit) - zero_point);
    };
    std::int16_t* next = rows[output - outputs.begin].data();
    const std::uint8_t* const first = view_.first_of(output);
    for (const Index tap_offset : tap_offsets_) {
      const std::uint8_t* const tap = first + tap_offset;
      // The compiler vectorizes the first of these.
      if (stride == 1) {
        std::transform(tap, tap + inputs, next, centred);
      } else {
        for (Index input = 0; input < inputs; ++input) next[input] = centred(tap[input * stride]);
      }
      next += inputs;
    }
  }
}

bool WeightReader::is_centred() const {
  const int middle = 0x80 - sign_bit_of(view_.type);
  return view_.zero_points.empty()
             ? middle == 0
             : std::ranges::all_of(view_.zero_points, [&](std::int32_t zero_point) { return zero_point == middle; });
}

template <class Predicate>
bool WeightReader::all_rows(const Predicate& holds) const {
  WeightRows rows;
  for (Index output = 0; output < filter().outputs(); ++output) {
    read({output, output + 1}, rows);
    if (!holds(rows[0])) return false;
  }
  return true;
}

bool WeightReader::fits_in_bytes() const {
  return is_centred() || all_rows([](std::span<const std::int16_t> row) { return excess_of(row) == 0; });
}

bool WeightReader::magnitudes_stay_within(Index limit) const {
  if (filter().depth() * (is_centred() ? -INT8_MIN : UINT8_MAX) <= limit) return true;
  return all_rows([&](std::span<const std::int16_t> row) {
    Index magnitudes = 0;
    for (const std::int16_t weight : row) magnitudes += std::abs(weight);
    return magnitudes <= limit;
  });
}

int excess_of(std::span<const std::int16_t> row) {
  std::int16_t least = INT8_MIN;
  std::int16_t most = INT8_MAX;
  for (const std::int16_t weight : row) {
    least = std::min(least, weight);
    most = std::max(most, weight);
  }
  return (most - INT8_MAX) + (least - INT8_MIN);
}

}  // namespace qkiln::kernels
