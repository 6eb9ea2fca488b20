#include <cmath>

#include "engine/portable/elements.h"
#include "engine/portable/factory.h"

namespace qkiln::engine::portable {
namespace {

/// A tile is a pixel.
class PlainAdd final : public kernels::AddKernel {
 public:
  explicit PlainAdd(const kernels::AddProblem& problem) : problem_(problem) {}

  std::string_view name() const override { return "add"; }
  Index tile_count() const override { return problem_.pixels; }

  void run(const kernels::AddCall& call, Range tiles) const override {
    for (Index pixel = tiles.begin; pixel < tiles.end; ++pixel) {
      for (Index channel = 0; channel < problem_.channels; ++channel) {
        const float a = load_float(problem_.type, call.a + pixel * problem_.a_pixel_stride + channel);
        const float b = load_float(problem_.type, call.b + pixel * problem_.b_pixel_stride + channel);
        store_integer(problem_.type, call.dst + pixel * problem_.dst_pixel_stride + channel,
                      round_even(std::fma(a, call.a_ratio, std::fma(b, call.b_ratio, call.offset))));
      }
    }
  }

 private:
  kernels::AddProblem problem_;
};

}  // namespace

std::unique_ptr<kernels::AddKernel> Factory::make(const kernels::AddProblem& problem, PlanReport& /*report*/) const {
  return std::make_unique<PlainAdd>(problem);
}

}  // namespace qkiln::engine::portable
