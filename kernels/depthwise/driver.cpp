#include "kernels/depthwise/driver.h"

#include <algorithm>

#include "kernels/output/values.h"

namespace qkiln::kernels::depthwise {
namespace {

/// A box's outputs along one axis, which are neighbours in one strand.
class Side {
 public:
  Side(const Axis& axis, Index box)
      : axis_(axis),
        first_(box % axis.strands() + box / axis.strands() * axis.box_outputs * axis.spacing),
        outputs_(std::min(axis.box_outputs, ceil_div(std::max<Index>(axis.window.output - first_, 0), axis.spacing))) {}

  /// None in the last box of a strand that is shorter than the others.
  [[nodiscard]] Index outputs() const { return outputs_; }
  /// In the destination's pixels.
  [[nodiscard]] Index dst_start() const { return first_ * axis_.dst_spacing; }
  [[nodiscard]] Index dst_spacing() const { return outputs_ > 1 ? axis_.spacing * axis_.dst_spacing : 0; }

  /// Where a staged pixel lies in the source.
  [[nodiscard]] Index src_offset(Index staged) const {
    const Index tap = axis_.stride == axis_.staged_stride
                          ? staged
                          : staged / axis_.staged_stride * axis_.stride + staged % axis_.staged_stride;
    const Index position = axis_.window.position(first_, tap);
    return position >= 0 && position < axis_.window.input ? position * axis_.src_pitch : outside;
  }

 private:
  const Axis& axis_;
  Index first_;
  Index outputs_;
};

struct Box {
  Index image;
  Side planes;
  Side rows;
  Side columns;
};

class Driver final : public ConvolutionKernel {
 public:
  Driver(const Plan& plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
      : ConvolutionKernel(target.name, kind_of(plan.spec.format), plan.work),
        plan_(plan),
        format_(plan_.spec.format),
        weights_(weights),
        offsets_(format_, plan_.problem.filter, target),
        target_(target),
        code_(std::move(code)) {}

  Index scratch_bytes() const override { return plan_.scratch_bytes; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, plan_.problem.filter.outputs());
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    plan_.boxes.for_each(share.rows, [&](const TileGrid<4>::Tile& place) {
      const Box box{place[0].begin, Side(plan_.axes[0], place[1].begin), Side(plan_.axes[1], place[2].begin),
                    Side(plan_.axes[2], place[3].begin)};
      if (box.planes.outputs() * box.rows.outputs() * box.columns.outputs() > 0) run_box(call, box, share.panels);
    });
  }

 private:
  void run_box(const ConvolutionCall& call, const Box& box, Range bands) const {
    const ConvolutionProblem& problem = plan_.problem;
    const auto& [image, planes, rows, columns] = box;
    StagingArguments staging = make_tables(call, box);

    const Index row_bytes = staging.cell_count * format_.cell_pitch(target_);
    const Index plane_bytes = plan_.axes[1].staged_for(rows.outputs()) * row_bytes;
    MultiplyArguments product{.rows = rows.outputs(),
                              .pixels = columns.outputs(),
                              .staged_row_pitch = plan_.axes[1].staged_stride * row_bytes,
                              .filter_row_pitch = row_bytes,
                              .filter_plane_gap = plane_bytes - format_.row_taps * row_bytes,
                              .dst_pitch = columns.dst_spacing() * problem.dst_pitch,
                              .dst_row_pitch = rows.dst_spacing() * problem.dst_pitch,
                              .residual_pitch = columns.dst_spacing() * problem.residual_pitch,
                              .residual_row_pitch = rows.dst_spacing() * problem.residual_pitch};
    const Index first_pixel =
        image * problem.dst_spacing[0] + planes.dst_start() + rows.dst_start() + columns.dst_start();
    const int element_bytes = size_of(problem.output.type);

    for (Index band = bands.begin; band < bands.end; ++band) {
      const Index first_vector = band * format_.band_vectors;
      stage(staging, first_vector);
      for (int within = 0; within < format_.band_vectors && channels_from(first_vector + within) > 0;
           within += format_.panel_vectors) {
        const Index vector = first_vector + within;
        const Index channel = vector * target_.lanes();
        const bool is_tail = channels_from(vector) < format_.panel_vectors * target_.lanes();
        const std::byte* const staged = call.scratch + format_.cell_offset(target_, 0, within);
        product.weights = &weights_.bytes[offsets_.weights + vector * offsets_.weights_pitch];
        product.stage = OutputValues::of(call).arguments(call, vector);
        for (Index plane = 0; plane < planes.outputs(); ++plane) {
          const Index pixel = first_pixel + plane * planes.dst_spacing();
          product.staged = staged + plane * plan_.axes[0].staged_stride * plane_bytes;
          product.dst = call.dst + pixel * problem.dst_pitch + channel * element_bytes;
          if (call.residual != nullptr) product.residual = call.residual + pixel * problem.residual_pitch + channel;
          code_->call(is_tail ? Spec::multiply_tail : Spec::multiply_panel, product);
        }
      }
    }
  }

  /// The tables serve all bands of the box.
  StagingArguments make_tables(const ConvolutionCall& call, const Box& box) const {
    const auto& [image, planes, rows, columns] = box;
    auto* const row_table = array_at<Index>(call.scratch, plan_.staged_bytes);
    Index* const column_table = row_table + plan_.most_rows;
    const auto image_address = reinterpret_cast<Index>(call.src + image * plan_.problem.filter.window.input_pixels() *
                                                                      plan_.problem.src_pitch);
    const Index plane_count = plan_.axes[0].staged_for(planes.outputs());
    const Index row_count = plan_.axes[1].staged_for(rows.outputs());
    const Index cell_count = format_.cells_for(columns.outputs());
    for (Index plane = 0; plane < plane_count; ++plane) {
      const Index plane_address = image_address + planes.src_offset(plane);
      for (Index row = 0; row < row_count; ++row) {
        row_table[plane * row_count + row] = plane_address + rows.src_offset(row);
      }
    }
    for (Index cell = 0; cell < cell_count; ++cell) {
      for (int pixel = 0; pixel < format_.cell_pixels; ++pixel) {
        column_table[cell * format_.cell_pixels + pixel] = columns.src_offset(cell * format_.cell_stride + pixel);
      }
    }
    return {.rows = row_table,
            .row_count = plane_count * row_count,
            .columns = column_table,
            .cell_count = cell_count,
            .padding = OutputValues::of(call).padding(),
            .staged = call.scratch};
  }

  void stage(StagingArguments& arguments, Index first_vector) const {
    arguments.first_channel = format_.is_shuffled() ? 0 : first_vector * target_.lanes();
    arguments.sources = &weights_.bytes[first_vector * offsets_.sources_pitch];
    arguments.patterns = &weights_.bytes[offsets_.patterns + first_vector * offsets_.patterns_pitch];
    const bool is_tail = channels_from(first_vector) < format_.band_vectors * target_.lanes();
    code_->call(is_tail ? Spec::stage_tail : Spec::stage_band, arguments);
  }

  [[nodiscard]] Index channels_from(Index vector) const {
    return plan_.problem.filter.outputs() - vector * target_.lanes();
  }

  Plan plan_;
  const Format& format_;
  PackedView weights_;
  Offsets offsets_;
  const isa::Target& target_;
  isa::SharedCode code_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(const Plan& plan, const PackedView& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(plan, weights, target, std::move(code));
}

}  // namespace qkiln::kernels::depthwise
