#include "kernels/depthwise/driver.h"

#include <algorithm>

#include "kernels/depthwise/multiply.h"
#include "kernels/depthwise/staging.h"
#include "kernels/split_tiles.h"

namespace qkiln::kernels::depthwise {
namespace {

/// Some outputs of one strand of an axis.
class Segment {
 public:
  Segment(const Axis& axis, Index number)
      : axis_(axis), first_(number % axis.strands() + number / axis.strands() * axis.piece * axis.spacing) {}

  /// Shorter strands may have no last piece.
  [[nodiscard]] Index outputs() const {
    return std::min(axis_.piece, ceil_div(std::max<Index>(axis_.window.output - first_, 0), axis_.spacing));
  }
  [[nodiscard]] Index dst_offset() const { return first_ * axis_.dst_step; }
  [[nodiscard]] Index dst_step() const { return outputs() > 1 ? axis_.spacing * axis_.dst_step : 0; }

  /// Where a staged pixel lies in the source.
  [[nodiscard]] Index src_offset(Index staged) const {
    const Index tap = axis_.stride == axis_.staged_stride
                          ? staged
                          : staged / axis_.staged_stride * axis_.stride + staged % axis_.staged_stride;
    const Index position = axis_.window.position(first_, tap);
    return position >= 0 && position < axis_.window.input ? position * axis_.src_step : outside;
  }

 private:
  const Axis& axis_;
  Index first_;
};

/// A tile is one panel of channels of one box.
class Driver final : public ConvolutionKernel {
 public:
  Driver(const Plan& plan, const Weights& weights, const isa::Target& target, isa::SharedCode code)
      : plan_(plan), weights_(weights), layout_(weights.layout), target_(target), code_(std::move(code)) {}

  std::string_view name() const override { return plan_.problem.filter.group_inputs > 1 ? "grouped" : "depthwise"; }
  Index tile_count() const override { return plan_.boxes.count() * plan_.panels; }
  Index scratch_bytes() const override { return plan_.scratch_bytes; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, plan_.problem.filter.outputs());
  }

  void run(const ConvolutionCall& call, Range tiles) const override {
    for_each_box(plan_.boxes, plan_.panels, tiles, [&](const TileGrid<4>::Tile& box, Range panels) {
      const Segments segments{Segment(plan_.axes[0], box[1].begin), Segment(plan_.axes[1], box[2].begin),
                              Segment(plan_.axes[2], box[3].begin)};
      if (std::ranges::none_of(segments, [](const Segment& segment) { return segment.outputs() == 0; })) {
        run_box(call, box[0].begin, segments, panels);
      }
    });
  }

 private:
  using Segments = std::array<Segment, 3>;

  void run_box(const ConvolutionCall& call, Index image, const Segments& segments, Range panels) const {
    const auto& values = static_cast<const OutputValues&>(*call.values);
    const ConvolutionProblem& problem = plan_.problem;
    const auto& [planes, rows, columns] = segments;
    StagingArguments staging = make_tables(call, image, segments);
    staging.padding = values.padding();

    const Index row_bytes = staging.cell_count * layout_.cell_bytes(target_);
    const Index plane_bytes = plan_.axes[1].staged_for(rows.outputs()) * row_bytes;
    MultiplyArguments product{.rows = rows.outputs(),
                              .pixels = columns.outputs(),
                              .staged_row_step = plan_.axes[1].staged_stride * row_bytes,
                              .filter_row_step = row_bytes,
                              .filter_plane_gap = plane_bytes - layout_.row_taps * row_bytes,
                              .dst_pitch = columns.dst_step(),
                              .dst_row_step = rows.dst_step(),
                              .shared_values = values.shared()};
    std::byte* const dst = call.dst + image * problem.filter.window.output_pixels() * problem.dst_pitch +
                           planes.dst_offset() + rows.dst_offset() + columns.dst_offset();
    const Index plane_count = planes.outputs();
    const Index dst_plane_step = planes.dst_step();
    const Index dst_vector_bytes = target_.lanes() * size_of(problem.output.type);
    const Index weight_bytes = layout_.plane_taps * layout_.row_taps * layout_.weights_per_row() * target_.vector_bytes;

    for (Index panel = panels.begin; panel < panels.end; ++panel) {
      const Index vector = panel * layout_.panel_vectors;
      const Index within_block = vector % layout_.block_vectors;
      if (panel == panels.begin || within_block == 0) stage(staging, vector - within_block);
      const bool is_tail = channels_from(vector) < layout_.panel_vectors * target_.lanes();
      const auto multiply = code_->function<MultiplyArguments>(is_tail ? Spec::multiply_tail : Spec::multiply_panel);
      const std::byte* const staged = call.scratch + layout_.offset_in_cell(target_, 0, within_block);
      product.weights = &weights_.panels[vector * weight_bytes];
      product.channel_values = values.channels(vector);
      for (Index plane = 0; plane < plane_count; ++plane) {
        product.staged = staged + plane * plan_.axes[0].staged_stride * plane_bytes;
        product.dst = dst + plane * dst_plane_step + vector * dst_vector_bytes;
        multiply(&product);
      }
    }
  }

  /// The tables serve all blocks of the box.
  StagingArguments make_tables(const ConvolutionCall& call, Index image, const Segments& segments) const {
    const auto& [planes, rows, columns] = segments;
    auto* const row_table = reinterpret_cast<Index*>(call.scratch + plan_.staged_bytes);
    Index* const column_table = row_table + plan_.most_rows;
    const auto image_address = reinterpret_cast<Index>(call.src + image * plan_.problem.filter.window.input_pixels() *
                                                                      plan_.problem.src_pitch);
    const Index plane_count = plan_.axes[0].staged_for(planes.outputs());
    const Index row_count = plan_.axes[1].staged_for(rows.outputs());
    const Index cell_count = layout_.cells_for(columns.outputs());
    for (Index plane = 0; plane < plane_count; ++plane) {
      const Index plane_address = image_address + planes.src_offset(plane);
      for (Index row = 0; row < row_count; ++row)
        row_table[plane * row_count + row] = plane_address + rows.src_offset(row);
    }
    for (Index cell = 0; cell < cell_count; ++cell) {
      for (int pixel = 0; pixel < layout_.cell_pixels; ++pixel) {
        column_table[cell * layout_.cell_pixels + pixel] = columns.src_offset(cell * layout_.cell_step + pixel);
      }
    }
    return {.rows = row_table,
            .row_count = plane_count * row_count,
            .columns = column_table,
            .cell_count = cell_count,
            .staged = call.scratch};
  }

  void stage(StagingArguments& arguments, Index first_vector) const {
    arguments.first_channel = first_vector * target_.lanes();
    if (layout_.shuffled) {
      arguments.first_channel = weights_.windows[first_vector];
      for (int v = 0; v < layout_.block_vectors && channels_from(first_vector + v) > 0; ++v) {
        arguments.window_offsets[v] = weights_.windows[first_vector + v] - arguments.first_channel;
      }
      arguments.patterns =
          &weights_.patterns[first_vector * layout_.channel_steps * layout_.cell_pixels * target_.vector_bytes];
    }
    const bool is_tail = channels_from(first_vector) < layout_.block_vectors * target_.lanes();
    code_->function<StagingArguments>(is_tail ? Spec::stage_tail : Spec::stage_block)(&arguments);
  }

  [[nodiscard]] Index channels_from(Index vector) const {
    return plan_.problem.filter.outputs() - vector * target_.lanes();
  }

  Plan plan_;
  const Weights& weights_;
  const Layout& layout_;
  isa::Target target_;
  isa::SharedCode code_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(const Plan& plan, const Weights& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(plan, weights, target, std::move(code));
}

}  // namespace qkiln::kernels::depthwise
