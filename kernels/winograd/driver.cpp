#include "kernels/winograd/driver.h"

#include <algorithm>

#include "kernels/dense/multiply.h"
#include "kernels/split_tiles.h"

namespace qkiln::kernels::winograd {
namespace {

/// A tile is one pass over one box. The scratch holds the transformed patches, their products, and their addresses.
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
  Index tile_count() const override { return plan_.boxes.count() * weights_.passes(); }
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
    for_each_box(plan_.boxes, weights_.passes(), tiles, [&](const TileGrid<2>::Tile& box, Range passes) {
      const Index group = box[1].begin;
      if (located != box[0]) {
        located = box[0];
        Patch* next = patches;
        for (const FilterPart& part : weights_.parts) {
          plan_.patches.for_each(located, [&](const TileGrid<3>::Tile& outputs) {
            locate(*next++, call, outputs, part, values.padding());
          });
        }
      }
      const TransformArguments input{.patches = patches,
                                     .patch_count = located.size(),
                                     .channel_offset = group * filter_.group_inputs,
                                     .scratch = call.scratch};
      for (Index part = 0; part < std::ssize(weights_.parts); ++part) {
        TransformArguments arguments = input;
        arguments.patches += part * located.size();
        arguments.scratch += part * 2 * filter_.group_inputs;
        code_->function<TransformArguments>(Spec::transform_input)(&arguments);
      }
      for (Index pass = passes.begin; pass < passes.end; ++pass) {
        multiply(call, located.size(), group, pass);
        transform_output(input, values, group, pass);
      }
    });
  }

 private:
  void locate(Patch& patch, const ConvolutionCall& call, const TileGrid<3>::Tile& outputs, const FilterPart& part,
              const std::byte* padding) const {
    const auto& [slices, rows, columns] = outputs;
    const WindowAxis& depth = filter_.window[0];
    const WindowAxis& height = filter_.window[1];
    const WindowAxis& width = filter_.window[2];
    const Index z = depth.position(slices.begin % depth.output, part[0]);
    const Index first_row = (slices.begin / depth.output * depth.input + z) * height.input;
    for (int position = 0; position < positions; ++position) {
      const Index y = height.position(rows.begin, part[1] + position / patch_size);
      const Index x = width.position(columns.begin, part[2] + position % patch_size);
      const bool is_real = z >= 0 && z < depth.input && y >= 0 && y < height.input && x >= 0 && x < width.input;
      patch.src[position] =
          is_real ? call.src + ((first_row + y) * width.input + x) * plan_.problem.src_pitch : padding;
    }
    const auto last_of = [&](Index row) {
      return call.dst +
             ((slices.begin * height.output + row) * width.output + columns.end - 1) * plan_.problem.dst_pitch;
    };
    patch.last_of_row = {last_of(rows.begin), last_of(rows.end - 1)};
    patch.step_back = (1 - columns.size()) * plan_.problem.dst_pitch;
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

Plan make_plan(const ConvolutionProblem& problem, const Weights& weights, const isa::Target& target) {
  const dense::Layout& layout = weights.panels.layout();
  const Window& window = problem.filter.window;
  const int panel_channels = weights.panels.panel_channels();
  Plan plan{.spec = {.layout = layout,
                     .inputs = problem.filter.group_inputs,
                     .is_signed = problem.src_type == DataType::s8,
                     .pass_channels = static_cast<int>(weights.pass_panels) * panel_channels,
                     .tail_channels = static_cast<int>(problem.filter.group_outputs % panel_channels),
                     .output = problem.output},
            .problem = problem,
            .patches = TileGrid<3>({problem.batch * window[0].output, window[1].output, window[2].output}, {1, 2, 2})};

  // A box should stay in L2. It takes a few tiles in any case, since each box reads all the weights, and half a tile
  // more if that saves a box.
  const int tile = dense::tile_pixels(target, layout.operands, layout.panel_vectors);
  const Index tile_bytes = tile * (plan.spec.input_pitch() + plan.spec.product_pitch());
  plan.most_patches = std::clamp<Index>(target.l2_bytes / 2 / tile_bytes, 4, 8) * tile + tile / 2;
  const Index count = plan.patches.count();
  const Index box = count <= plan.most_patches ? count : even_block(count, plan.most_patches, tile);
  plan.boxes = TileGrid<2>({count, problem.filter.groups}, {box, 1});
  return plan;
}

std::unique_ptr<ConvolutionKernel> make_kernel(const Plan& plan, const Weights& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(plan, weights, target, std::move(code));
}

}  // namespace qkiln::kernels::winograd
