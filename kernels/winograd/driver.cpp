#include "kernels/winograd/driver.h"

#include <algorithm>

#include "kernels/output/values.h"

namespace qkiln::kernels::winograd {
namespace {

class Driver final : public ConvolutionKernel {
 public:
  Driver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
      : ConvolutionKernel(target.name, kind_of(plan.spec), plan.work),
        plan_(std::move(plan)),
        filter_(plan_.problem.filter),
        patch_(plan_.format.patch),
        weights_(weights),
        target_(target),
        code_(std::move(code)),
        panel_channels_(plan_.format.panel_channels(target)) {}

  Index scratch_bytes() const override { return plan_.scratch_bytes; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, filter_.group_outputs);
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    const Index end = std::min(share.rows.end * plan_.tile_patches, plan_.patches.count());
    for (Index next = share.rows.begin * plan_.tile_patches; next < end;) {
      const Index left = end - next;
      const Index count = left <= plan_.most_patches ? left : even_block(left, plan_.most_patches, plan_.tile_patches);
      run_box(call, {next, next + count}, share.panels);
      next += count;
    }
  }

 private:
  /// An output's slice, row and column.
  using Place = std::array<Index, 3>;

  void run_box(const ConvolutionCall& call, Range patches, Range all_panels) const {
    auto* const addresses = array_at<Patch>(call.scratch, plan_.addresses_offset);
    locate_all(addresses, call, patches);
    const Index pass_panels = plan_.spec.pass_channels / panel_channels_;
    for_each_stretch(all_panels, plan_.format.group_panels, [&](Index group, Range panels) {
      const TransformArguments box{.patches = addresses, .patch_count = patches.size(), .scratch = call.scratch};
      transform_input(box, group);
      for (Index first = panels.begin; first < panels.end; first += pass_panels) {
        const Range pass{first, std::min(first + pass_panels, panels.end)};
        multiply(box, group, pass);
        transform_output(box, call, group, pass);
      }
    });
  }

  void locate_all(Patch* next, const ConvolutionCall& call, Range patches) const {
    for (const Subfilter& subfilter : plan_.subfilters) {
      plan_.patches.for_each(patches, [&](const TileGrid<3>::Tile& place) {
        const Place first{place[0].begin, first_output(filter_.window[1], patch_, place[1].begin),
                          first_output(filter_.window[2], patch_, place[2].begin)};
        locate_inputs(*next, call, first, subfilter);
        if (&subfilter == plan_.subfilters.data()) locate_outputs(*next, call, first);
        ++next;
      });
    }
  }

  void locate_inputs(Patch& patch, const ConvolutionCall& call, const Place& output, const Subfilter& subfilter) const {
    const WindowAxis& depth = filter_.window[0];
    const WindowAxis& height = filter_.window[1];
    const WindowAxis& width = filter_.window[2];
    const Index z = depth.position(output[0] % depth.output, subfilter[0]);
    const Index first_row = (output[0] / depth.output * depth.input + z) * height.input;
    const Index pitch = plan_.problem.src_pitch;
    const Index top = height.position(output[1], subfilter[1]);
    const Index left = width.position(output[2], subfilter[2]);
    const int size = patch_.inputs();
    const Range rows = inside(top, height.dilation, z >= 0 && z < depth.input ? size : 0, height.input);
    const Range columns = inside(left, width.dilation, size, width.input);
    if (rows.size() * columns.size() < size * size)
      std::fill_n(patch.src.begin(), size * size, OutputValues::of(call).padding());
    for (Index row = rows.begin; row < rows.end; ++row) {
      const Index first = (first_row + top + row * height.dilation) * width.input + left;
      for (Index column = columns.begin; column < columns.end; ++column) {
        patch.src[row * size + column] = call.src + (first + column * width.dilation) * pitch;
      }
    }
  }

  void locate_outputs(Patch& patch, const ConvolutionCall& call, const Place& first) const {
    const ConvolutionProblem& problem = plan_.problem;
    const WindowAxis& height = filter_.window[1];
    const WindowAxis& width = filter_.window[2];
    const Index slice_start = problem.dst_pixel(first[0], 0, 0);
    int output = 0;
    for (int down = 0; down < patch_.side; ++down) {
      for (int across = 0; across < patch_.side; ++across, ++output) {
        const Index row = first[1] + down * height.dilation;
        const Index column = first[2] + across * width.dilation;
        patch.residual[output] = patch.dst[output] = call.scratch + plan_.discard_offset;
        if (row >= height.output || column >= width.output) continue;
        const Index pixel = slice_start + row * problem.dst_spacing[2] + column * problem.dst_spacing[3];
        patch.dst[output] = call.dst + pixel * problem.dst_pitch;
        patch.residual[output] = call.residual + pixel * problem.residual_pitch;
      }
    }
  }

  void transform_input(TransformArguments arguments, Index group) const {
    arguments.channel_offset = group * filter_.group_inputs;
    for (std::size_t subfilter = 0; subfilter < plan_.subfilters.size(); ++subfilter) {
      code_->call(Spec::transform_input, arguments);
      arguments.patches += arguments.patch_count;
      arguments.scratch += 2 * filter_.group_inputs;
    }
  }

  void multiply(const TransformArguments& box, Index group, Range pass) const {
    product::MultiplyArguments arguments{
        .pixels = box.patch_count, .panels = pass.size(), .dst_pitch = plan_.spec.product_pitch(target_)};
    const Index input_bytes = plan_.spec.input_bytes(target_);
    for (int position = 0; position < patch_.positions(); ++position) {
      arguments.src = box.scratch + position * input_bytes;
      arguments.dst = box.scratch + plan_.products_offset + position * plan_.spec.product_bytes();
      arguments.weights = &weights_.bytes[plan_.format.offset_of(group, position, pass.begin, target_)];
      code_->call(Spec::multiply, arguments);
    }
  }

  void transform_output(const TransformArguments& box, const ConvolutionCall& call, Index group, Range pass) const {
    const auto transform = [&](isa::Entry<TransformArguments> entry, Range panels) {
      if (panels.size() == 0) return;
      const Index channel = group * filter_.group_outputs + panels.begin * panel_channels_;
      TransformArguments arguments = box;
      arguments.channel_offset = channel * size_of(plan_.spec.output.type);
      arguments.scratch += plan_.products_offset + (panels.begin - pass.begin) * panel_channels_ * sizeof(std::int32_t);
      arguments.panels = panels.size();
      arguments.stage = OutputValues::of(call).arguments(
          call, group * ceil_div(filter_.group_outputs, target_.lanes()) + panels.begin * plan_.format.panel_vectors);
      code_->call(entry, arguments);
    };
    const Index whole_end = std::min(pass.end, filter_.group_outputs / panel_channels_);
    transform(Spec::transform_panels, {pass.begin, whole_end});
    transform(Spec::transform_tail, {whole_end, pass.end});
  }

  Plan plan_;
  const Filter& filter_;
  PatchSize patch_;
  PackedView weights_;
  const isa::Target& target_;
  isa::SharedCode code_;
  Index panel_channels_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::winograd
