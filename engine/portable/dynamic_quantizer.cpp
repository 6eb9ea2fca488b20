#include <algorithm>

#include "engine/portable/elements.h"
#include "engine/portable/factory.h"

namespace qkiln::engine::portable {
namespace {

class PlainQuantizer final : public reorder::QuantizerKernel {
 public:
  PlainQuantizer() : QuantizerKernel(backend_name) {}

  void widen(reorder::RealRange& range, const std::byte* src, Index count) const override {
    for (Index index = 0; index < count; ++index) {
      const float value = load_float(DataType::f32, src + index * sizeof(float));
      // In this order of operands, a NaN leaves the range as it is.
      range.min = std::min(range.min, value);
      range.max = std::max(range.max, value);
    }
  }

  void quantize(const std::byte* src, std::byte* dst, Index count, Affine affine) const override {
    for (Index index = 0; index < count; ++index) {
      const float value = load_float(DataType::f32, src + index * sizeof(float));
      store_integer(DataType::u8, dst + index, round_even(value / affine.scale) + affine.zero_point);
    }
  }
};

}  // namespace

std::unique_ptr<reorder::QuantizerKernel> Factory::make(const reorder::QuantizerProblem& /*problem*/,
                                                        PlanReport& /*report*/) const {
  return std::make_unique<PlainQuantizer>();
}

}  // namespace qkiln::engine::portable
