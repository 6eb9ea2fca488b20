#include "kernels/winograd/driver.h"

#include <algorithm>
#include <utility>

#include "kernels/dense/multiply.h"
#include "kernels/split_tiles.h"

namespace qkiln::kernels::winograd {
namespace {

/// Work is shared out in passes over boxes, weighted by their patches. The scratch holds the transformed patches, their
/// products, and their addresses.
class Driver final : public ConvolutionKernel {
 public:
  Driver(const Plan& plan, const Weights& weights, const isa::Target& target, isa::SharedCode code)
      : plan_(plan),
        filter_(plan_.problem.filter),
        weights_(weights),
        target_(target),
        code_(std::move(code)),
        products_offset_(round_up(plan.most_patches * plan.spec.input_pitch(), cache_line)),
        patches_offset_(products_offset_ + plan.most_patches * plan.spec.product_pitch()) {}

  std::string_view name() const override { return "winograd"; }
  Index tile_count() const override { return plan_.patches.count() * filter_.groups * weights_.passes(); }
  Index scratch_bytes() const override {
    return patches_offset_ + std::ssize(weights_.parts) * plan_.most_patches * Index{sizeof(Patch)};
  }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, filter_.group_outputs);
  }

  void run(const ConvolutionCall& call, Range tiles) const override {
    const auto& values = static_cast<const OutputValues&>(*call.values);
    auto* const patches = reinterpret_cast<Patch*>(call.scratch + patches_offset_);
    Range located;
    const Range parts = round_to_parts(plan_.boxes, weights_.passes(), tiles, [&](const TileGrid<2>::Tile& box) {
      const Index first = box[0].begin * filter_.groups + box[1].begin * box[0].size();
      return Range{first, first + box[0].size()};
    });
    for_each_box(plan_.boxes, weights_.passes(), parts, [&](const TileGrid<2>::Tile& box, Range passes) {
      const Index group = box[1].begin;
      const TransformArguments input{.patches = patches,
                                     .patch_count = box[0].size(),
                                     .channel_offset = group * filter_.group_inputs,
                                     .scratch = call.scratch};
      if (call.must_stage(box[0].begin * filter_.groups + group)) {
        // All groups share the addresses.
        if (std::exchange(located, box[0]) != box[0]) locate_all(patches, call, box[0], values.padding());
        transform_input(input);
      }
      for (Index pass = passes.begin; pass < passes.end; ++pass) {
        multiply(call, input.patch_count, group, pass);
        transform_output(input, values, group, pass);
      }
    });
  }

 private:
  void transform_input(TransformArguments arguments) const {
    for (std::size_t part = 0; part < weights_.parts.size(); ++part) {
      code_->function<TransformArguments>(Spec::transform_input)(&arguments);
      arguments.patches += arguments.patch_count;
      arguments.scratch += 2 * filter_.group_inputs;
    }
  }

  void locate_all(Patch* next, const ConvolutionCall& call, Range patches, const std::byte* padding) const {
    for (const FilterPart& part : weights_.parts) {
      plan_.patches.for_each(patches,
                             [&](const TileGrid<3>::Tile& outputs) { locate(*next++, call, outputs, part, padding); });
    }
  }

  void locate(Patch& patch, const ConvolutionCall& call, const TileGrid<3>::Tile& outputs, const FilterPart& part,
              const std::byte* padding) const {
    const WindowAxis& depth = filter_.window[0];
    const WindowAxis& height = filter_.window[1];
    const WindowAxis& width = filter_.window[2];
    const Index slice = outputs[0].begin;
    const Pair rows(height, outputs[1].begin);
    const Pair columns(width, outputs[2].begin);
    const Index z = depth.position(slice % depth.output, part[0]);
    const Index first_row = (slice / depth.output * depth.input + z) * height.input;
    for (int position = 0; position < positions; ++position) {
      const Index y = height.position(rows.first, part[1] + position / patch_size);
      const Index x = width.position(columns.first, part[2] + position % patch_size);
      const bool is_real = z >= 0 && z < depth.input && y >= 0 && y < height.input && x >= 0 && x < width.input;
      patch.src[position] =
          is_real ? call.src + ((first_row + y) * width.input + x) * plan_.problem.src_pitch : padding;
    }
    const auto last_of = [&](Index row) {
      return call.dst + ((slice * height.output + row) * width.output + columns.last) * plan_.problem.dst_pitch;
    };
    patch.last_of_row = {last_of(rows.first), last_of(rows.last)};
    patch.step_back = (columns.first - columns.last) * plan_.problem.dst_pitch;
  }

  void multiply(const ConvolutionCall& call, Index patch_count, Index group, Index pass) const {
    dense::MultiplyArguments arguments{
        .pixels = patch_count, .dst_pitch = plan_.spec.product_pitch(), .panels = weights_.panels_in(pass)};
    for (int position = 0; position < positions; ++position) {
      arguments.src = call.scratch + position * plan_.spec.input_bytes();
      arguments.dst = call.scratch + products_offset_ + position * plan_.spec.product_bytes();
      arguments.weights = weights_.start(group, pass, position);
      code_->function<dense::MultiplyArguments>(Spec::multiply)(&arguments);
    }
  }

  void transform_output(const TransformArguments& input, const OutputValues& values, Index group, Index pass) const {
    const Index panel_channels = weights_.panels.panel_channels();
    const Index first = pass * plan_.spec.pass_channels;
    const auto transform = [&](Spec::Function function, Index channel, Index panels) {
      TransformArguments arguments = input;
      arguments.channel_offset = (group * filter_.group_outputs + channel) * size_of(plan_.spec.output.type);
      arguments.scratch += products_offset_ + (channel - first) * Index{sizeof(std::int32_t)};
      arguments.panels = panels;
      arguments.channel_values =
          values.channels(group * ceil_div(filter_.group_outputs, target_.lanes()) + channel / target_.lanes());
      arguments.shared_values = values.shared();
      code_->function<TransformArguments>(function)(&arguments);
    };
    const Index whole = std::min(weights_.panels_in(pass), (filter_.group_outputs - first) / panel_channels);
    if (whole > 0) transform(Spec::transform_panels, first, whole);
    if (whole < weights_.panels_in(pass)) transform(Spec::transform_tail, first + whole * panel_channels, 1);
  }

  Plan plan_;
  const Filter& filter_;
  const Weights& weights_;
  isa::Target target_;
  isa::SharedCode code_;
  Index products_offset_;
  Index patches_offset_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(const Plan& plan, const Weights& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(plan, weights, target, std::move(code));
}

}  // namespace qkiln::kernels::winograd
