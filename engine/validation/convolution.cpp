#include "engine/validation/convolution.h"

#include <array>
#include <utility>

#include "base/data_type.h"
#include "base/names.h"
#include "engine/validation/elementwise.h"
#include "engine/validation/output_stage.h"

namespace qkiln::engine {
namespace {

/// Along O, I and the spatial axes.
Dims memory_strides(const WeightsDesc& desc, Dims sizes) {
  if (!desc.memory_strides.empty()) {
    require(desc.memory_strides.size() == sizes.size(),
            {convolution_subject, "memory_strides has ", desc.memory_strides.size(), " values for ", sizes.size(),
             " axes"});
    for (const Index stride : desc.memory_strides) require_at_least(convolution_subject, "memory_strides", stride, 0);
    return desc.memory_strides;
  }
  static constexpr auto orders = std::to_array<std::string_view>({"oihw", "ohwi", "hwio", "iohw"});
  const std::string_view order = name_in(orders, desc.order, "convolution: order");
  if (desc.order == WeightsOrder::iohw) sizes[0] /= desc.groups;
  Dims strides(sizes.size());
  Index next = 1;
  const auto place = [&](std::size_t axis) { strides[axis] = std::exchange(next, next * sizes[axis]); };
  for (std::size_t letter = order.size(); letter-- > 0;) {
    if (order[letter] == 'o') place(0);
    if (order[letter] == 'i') place(1);
    for (std::size_t axis = sizes.size(); order[letter] == 'w' && axis-- > 2;) place(axis);
  }
  return strides;
}

/// Puts the hint in the view.
void expect(kernels::WeightsView& view, std::size_t rank, const InputHint& hint) {
  // By rank: some hundreds of outputs, as in the middle of a network.
  constexpr std::array<Index, 3> typical_outputs{784, 28, 10};
  // The estimates see no difference beyond this, and so cannot overflow.
  constexpr Index huge = Index{1} << 14;
  const Index longest = Index{1} << (42 / rank);
  const auto check = [&](const char* name, const Dims& sizes, Index least) {
    require(sizes.empty() || sizes.size() == rank,
            {convolution_subject, name, " has ", sizes.size(), " values for ", rank, " spatial axes"});
    for (const Index size : sizes) require_at_least(convolution_subject, name, size, least);
  };
  check("the hint's input", hint.input, 1);
  check("the hint's padding", hint.padding.begin, 0);
  check("the hint's padding", hint.padding.end, 0);
  require_at_least(convolution_subject, "the hint's batch", hint.batch, 0);
  view.batch = std::clamp<Index>(hint.batch, 1, huge);
  view.is_hinted = !hint.input.empty();
  const bool is_forward = view.filter.direction == kernels::Direction::forward;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    kernels::WindowAxis& own = view.filter.window[view.filter.window.size() - rank + axis];
    const Index unit = is_forward ? own.stride : 1;
    const auto given = [&](const Dims& sizes) { return sizes.empty() ? 0 : std::min(sizes[axis], huge * unit); };
    own.input = std::min(hint.input.empty() ? typical_outputs[rank - 1] * unit : given(hint.input), longest);
    const Index halo = (own.kernel - 1) * own.dilation;
    const Index overlap = is_forward ? halo : std::max<Index>(halo + 1 - own.stride, 0);
    const bool is_given = !hint.padding.begin.empty() || !hint.padding.end.empty();
    const Index padding = is_given ? given(hint.padding.begin) + given(hint.padding.end) : overlap;
    own.pad = is_given ? given(hint.padding.begin) : overlap / 2;
    if (is_forward) {
      own.output = std::clamp<Index>((own.input + padding - halo - 1) / own.stride + 1, 1, huge);
    } else {
      // The hint has no output padding, which usually gives every phase as many outputs.
      own.output =
          std::clamp<Index>(own.input - 1 + ceil_div(std::max<Index>(halo + 1 - padding, 0), own.stride), 1, huge) *
          own.stride;
    }
  }
}

/// Each phase of a transposed convolution is packed and planned apart.
void limit_phases(const kernels::Window& window) {
  constexpr double most_phases = 1 << 16;
  if (real(window[0].stride) * real(window[1].stride) * real(window[2].stride) <= most_phases) return;
  fail(Status::unsupported,
       {convolution_subject, "the strides of a transposed convolution multiply to more than the limit of 2^16"});
}

}  // namespace

kernels::WeightsView validate(const WeightsDesc& desc, ConstBuffer weights, const InputHint& hint,
                              kernels::Direction direction) {
  require_byte_type(convolution_subject, "the weights' type", desc.type);
  require_at_least(convolution_subject, "out_channels", desc.out_channels, 1);
  require_at_least(convolution_subject, "in_channels", desc.in_channels, 1);
  require_at_least(convolution_subject, "groups", desc.groups, 1);
  require(desc.in_channels % desc.groups == 0,
          {convolution_subject, desc.in_channels, " in_channels do not divide into ", desc.groups, " groups"});
  require(desc.out_channels % desc.groups == 0,
          {convolution_subject, desc.out_channels, " out_channels do not divide into ", desc.groups, " groups"});
  const kernels::Filter filter{
      .groups = desc.groups,
      .group_inputs = desc.in_channels / desc.groups,
      .group_outputs = desc.out_channels / desc.groups,
      .window = make_window(convolution_subject, "kernel", desc.kernel, desc.stride, desc.dilation),
      .direction = direction};
  const Checked checked(convolution_subject, "the size that out_channels, in_channels, kernel and memory_strides give");
  checked.limit({filter.outputs(), filter.group_inputs, filter.window.taps()});

  Dims sizes{filter.outputs(), filter.group_inputs};
  for (const Index size : desc.kernel) sizes.push_back(size);
  const Dims strides = memory_strides(desc, sizes);
  const bool inputs_lead = desc.order == WeightsOrder::iohw && desc.memory_strides.empty();
  sizes[0] = filter.group_outputs;
  const Index group_stride =
      checked.size({desc.groups > 1 ? sizes[inputs_lead ? 1 : 0] : 0, strides[inputs_lead ? 1 : 0]});
  Index bytes = 1 + checked.size({group_stride, desc.groups - 1});
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) bytes += checked.size({strides[axis], sizes[axis] - 1});
  require_buffer(convolution_subject, "weights", weights, bytes);
  require_count(convolution_subject, "zero_points", desc.zero_points.size(), Need::optional, filter.outputs());
  for (const std::int32_t value : desc.zero_points)
    require_zero_point(convolution_subject, "one of zero_points", value, desc.type);

  if (filter.depth() > most_products) {
    fail(Status::unsupported, {convolution_subject, "kernel and in_channels give ", filter.depth(),
                               " products per output; the limit is 2^22"});
  }

  kernels::WeightsView view{.filter = filter,
                            .type = desc.type,
                            .data = static_cast<const std::uint8_t*>(weights.data),
                            .group_stride = group_stride,
                            .output_stride = strides[0],
                            .input_stride = strides[1],
                            .zero_points = desc.zero_points};
  std::copy_backward(strides.begin() + 2, strides.end(), view.tap_strides.end());
  if (direction == kernels::Direction::transposed) limit_phases(filter.window);
  expect(view, desc.kernel.size(), hint);
  return view;
}

ValidConvolution validate(const ConvolutionDesc& desc, const ConvolutionForm& form, const kernels::Filter& filter,
                          std::size_t rank) {
  const bool is_transposed = form.output_padding != nullptr;
  require(
      is_transposed == (filter.direction == kernels::Direction::transposed),
      {convolution_subject, is_transposed ? "it is transposed, but its weights were not packed for that"
                                          : "its weights were packed for a transposed convolution, which this is not"});
  require_at_least(convolution_subject, "batch", desc.batch, 0);
  require_byte_type(convolution_subject, "src_type", desc.src_type);
  kernels::ConvolutionProblem problem{
      .filter = filter,
      .batch = std::max<Index>(desc.batch, 1),
      .src_type = desc.src_type,
      .output = {.type = desc.dst_type, .rescale = desc.rescale, .activation = desc.activation}};
  validate(convolution_subject, problem.output);
  kernels::Window& window = problem.filter.window;
  is_transposed
      ? place_transposed_window(convolution_subject, window, rank, desc.input, desc.padding, *form.output_padding)
      : place_window(convolution_subject, window, rank, desc.input, desc.padding);
  const Rows src = pixel_rows(convolution_subject, "src_pixel_stride", desc.batch, window.input_pixels(),
                              filter.inputs(), desc.src_pixel_stride, desc.src_type);
  const Rows dst = pixel_rows(convolution_subject, "dst_pixel_stride", desc.batch, window.output_pixels(),
                              filter.outputs(), desc.dst_pixel_stride, desc.dst_type);
  problem.dst_spacing = window.adjacent_outputs();
  problem.src_pitch = src.pitch;
  problem.dst_pitch = dst.pitch;
  if (form.residual == nullptr) return {.problem = problem, .src = src, .dst = dst};

  require_byte_type(convolution_subject, "dst_type, with a residual,", desc.dst_type);
  const Rows residual =
      pixel_rows(convolution_subject, "the residual's pixel_stride", desc.batch, window.output_pixels(),
                 filter.outputs(), form.residual->pixel_stride, desc.dst_type);
  problem.residual_pitch = residual.pitch;
  problem.output.residual = form.residual->comes_first ? kernels::ResidualRole::a : kernels::ResidualRole::b;
  return {.problem = problem, .src = src, .dst = dst, .residual = residual};
}

void validate(const Residual& residual, DataType type, kernels::ConvolutionCall& call) {
  constexpr const char* owner = "convolution: the residual's ";
  require(residual.clip_min <= residual.clip_max,
          {owner, "clip_min ", residual.clip_min, " exceeds clip_max ", residual.clip_max});
  const auto stored = [&](std::int32_t bound) { return std::clamp(bound, lowest(type), highest(type)); };
  call.residual = static_cast<const std::byte*>(residual.buffer.data);
  call.sum = sum_factors(owner, residual.values, type, type);
  call.sum_bounds = kernels::ByteBounds::of(stored(residual.clip_min), stored(residual.clip_max));
}

std::string describe(const WeightsDesc& weights, const ConvolutionDesc& desc, const ConvolutionForm& form) {
  std::string text =
      join({"convolution ", desc.src_type, " ", desc.batch, "x", desc.input, "x", weights.in_channels, " to ",
            desc.dst_type, " ", weights.out_channels, " kernel ", weights.kernel, " groups ", weights.groups});
  for (const auto& [name, list] :
       {std::pair(" stride ", &weights.stride), std::pair(" dilation ", &weights.dilation),
        std::pair(" pad_begin ", &desc.padding.begin), std::pair(" pad_end ", &desc.padding.end)}) {
    if (!list->empty()) text += join({name, *list});
  }
  if (form.output_padding != nullptr) text += " transposed";
  if (form.residual != nullptr) text += " with a residual";
  return text + describe(desc.rescale, desc.activation);
}

}  // namespace qkiln::engine
