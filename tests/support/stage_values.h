#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "qkiln/output_stage.h"
#include "support/guarded_buffer.h"
#include "support/random.h"

namespace qkiln::testing {

enum class Parameters {
  typical,  ///< The outputs spread over the destination's range, so a wrong sum shows.
  ties,     ///< Powers of two, so many results lie half way between two integers.
  extreme,  ///< The ends of every legal range.
};

inline constexpr std::array all_parameters{Parameters::typical, Parameters::ties, Parameters::extreme};

const char* to_string(Parameters parameters);

struct Stage {
  DataType dst_type = DataType::u8;
  Rescale rescale = Rescale::floating;
  Activation activation = Activation::none;
  Parameters parameters = Parameters::typical;
  bool per_channel = true;
};

inline constexpr Stage raw_sums{.dst_type = DataType::s32, .rescale = Rescale::none};

/// Every legal combination of destination, rescale and activation.
const std::vector<Stage>& all_stages();
std::string to_string(const Stage& stage);

/// Seeded `QuantizationValues` and the arrays that they refer to.
class StageValues {
 public:
  /// `typical_sums` has the magnitude of each output channel's sums.
  StageValues(const Stage& stage, std::int32_t src_zero_point, std::span<const double> typical_sums, Random& random);

  /// Valid while this lives.
  [[nodiscard]] QuantizationValues view() const;

 private:
  void add_rescale(const Stage& stage, double typical_sum, Random& random);
  void add_clip_bounds(const Stage& stage, Random& random);
  void choose_activation_values(const Stage& stage, std::size_t count, Random& random);

  QuantizationValues scalars_;
  std::vector<std::int32_t> bias_;
  std::vector<float> multipliers_;
  std::vector<float> float_bias_;
  std::vector<DoubleRounding> double_rounding_;
  std::vector<ShiftMultiplyShift> shift_multiply_shift_;
  std::vector<float> clip_min_;
  std::vector<float> clip_max_;
  Bytes table_;
};

/// A value of an integer type, often one of its ends or 0.
std::int32_t random_zero_point(DataType type, Random& random);

}  // namespace qkiln::testing
