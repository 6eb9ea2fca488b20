#include "qkiln/padding.h"

#include "base/boundary.h"
#include "engine/validation/common.h"

namespace qkiln {

Padding same_padding(const Dims& input, const Dims& kernel, const Dims& stride, const Dims& dilation,
                     OddPixel odd_pixel) {
  return at_boundary([&] {
    constexpr const char* subject = "same_padding: ";
    const kernels::Window window = engine::make_window(subject, "kernel", kernel, stride, dilation);
    require(input.size() == kernel.size(),
            {subject, "input has ", input.size(), " axes, but kernel has ", kernel.size()});
    require(odd_pixel == OddPixel::end || odd_pixel == OddPixel::begin, {subject, "odd_pixel is not end or begin"});
    Padding padding;
    for (std::size_t axis = 0; axis < input.size(); ++axis) {
      engine::require_at_least(subject, "input", input[axis], 1);
      const kernels::WindowAxis& own = window[window.size() - input.size() + axis];
      const Index after_last_start = (input[axis] - 1) % own.stride;
      const Index total = std::max<Index>((own.kernel - 1) * own.dilation - after_last_start, 0);
      padding.begin.push_back(odd_pixel == OddPixel::end ? total / 2 : total - total / 2);
      padding.end.push_back(total - padding.begin.back());
    }
    return padding;
  });
}

}  // namespace qkiln
