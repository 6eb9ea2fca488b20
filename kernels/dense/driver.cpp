#include "kernels/dense/driver.h"

#include <algorithm>

#include "kernels/split_tiles.h"

namespace qkiln::kernels::dense {
namespace {

using Box = TileGrid<4>::Tile;

/// Work is shared out in panels of boxes, weighted by their pixels.
class Driver final : public ConvolutionKernel {
 public:
  Driver(Plan plan, const Weights& weights, const isa::Target& target, isa::SharedCode code)
      : plan_(std::move(plan)),
        weights_(weights),
        target_(target),
        code_(std::move(code)),
        filter_(plan_.problem.filter),
        pitch_(plan_.spec.panels.pixel_pitch),
        tap_bytes_(filter_.group_inputs * element_bytes(plan_.spec.taps.operands)),
        copy_rows_(code_->function<CopyArguments>(Spec::copy_rows)),
        copy_taps_(code_->function<CopyArguments>(Spec::copy_taps)),
        whole_windows_(filter_.window[2].whole_windows()) {}

  std::string_view name() const override {
    return weights_.panels.layout().operands == isa::Operands::bytes ? "dense_bytes" : "dense_words";
  }
  Index tile_count() const override { return plan_.problem.output_pixels() * filter_.groups * plan_.panels; }
  Index scratch_bytes() const override { return plan_.scratch_bytes; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, filter_.group_outputs);
  }

  void run(const ConvolutionCall& call, Range tiles) const override {
    const Range parts = round_to_parts(plan_.boxes, plan_.panels, tiles, [&](const Box& box) {
      const Index first = first_pixel(box) * filter_.groups + box[3].begin * pixels_in(box);
      return Range{first, first + pixels_in(box)};
    });
    for_each_box(plan_.boxes, plan_.panels, parts, [&](const Box& box, Range panels) {
      if (!plan_.planes.empty() && call.must_stage(first_pixel(box) * filter_.groups + box[3].begin)) stage(call, box);
      multiply(call, box, panels);
    });
  }

 private:
  static const OutputValues& values_of(const ConvolutionCall& call) {
    return static_cast<const OutputValues&>(*call.values);
  }
  static Index pixels_in(const Box& box) { return box[0].size() * box[1].size() * box[2].size(); }

  [[nodiscard]] Index first_pixel(const Box& box) const {
    return (box[0].begin * filter_.window[1].output + box[1].begin) * filter_.window[2].output + box[2].begin;
  }

  void multiply(const ConvolutionCall& call, const Box& box, Range panels) const {
    const Index group = box[3].begin;
    const Index pixel = first_pixel(box);
    const Index panel_channels = weights_.panels.panel_channels();
    const Index whole_panels = plan_.panels - (plan_.spec.tail_channels > 0 ? 1 : 0);
    const Index first_vector = group * ceil_div(filter_.group_outputs, target_.lanes());
    const int element_bytes = size_of(plan_.problem.output.type);
    MultiplyArguments arguments{
        .src = plan_.planes.empty() ? call.src + pixel * pitch_ + group * filter_.group_inputs : call.scratch,
        .run_offsets = plan_.run_offsets.data(),
        .pixels = pixels_in(box),
        .dst_pitch = plan_.problem.dst_pitch,
        .ones = weights_.ones.count() > 0 ? weights_.ones.weights(0) : nullptr,
        .shared_values = values_of(call).shared()};
    for (Index panel = panels.begin; panel < panels.end; panel += arguments.panels) {
      const bool is_tail = panel == whole_panels;
      arguments.panels = is_tail ? 1 : std::min(plan_.panels_per_pass, std::min(panels.end, whole_panels) - panel);
      arguments.dst = call.dst + pixel * plan_.problem.dst_pitch +
                      (group * filter_.group_outputs + panel * panel_channels) * element_bytes;
      arguments.weights = weights_.panels.weights(group * plan_.panels + panel);
      arguments.steps = weights_.panels.steps(group * plan_.panels + panel);
      arguments.channel_values =
          values_of(call).channels(first_vector + panel * weights_.panels.layout().panel_vectors);
      code_->function<MultiplyArguments>(is_tail ? Spec::multiply_tail : Spec::multiply_panels)(&arguments);
    }
  }

  void stage(const ConvolutionCall& call, const Box& box) const {
    const auto& [slices, rows, columns, groups] = box;
    const WindowAxis& depth = filter_.window[0];
    const WindowAxis& height = filter_.window[1];
    const Index src_row_bytes = filter_.window[2].input * plan_.problem.src_pitch;
    const Index row_bytes = columns.size() * pitch_;
    const std::byte* const padding = values_of(call).padding();
    for (Index slice = slices.begin; slice < slices.end; ++slice) {
      const Index image = slice / depth.output;
      for (const Plane& plane : plan_.planes) {
        std::byte* const staged = call.scratch + plane.offset + (slice - slices.begin) * rows.size() * row_bytes;
        const Index z = depth.position(slice - image * depth.output, plane.depth_tap);
        const Index y = height.position(rows.begin, plane.row_tap);
        const Index count = rows.size() + plane.extra_rows;
        const Range real = inside(y, height.stride, z >= 0 && z < depth.input ? count : 0, height.input);
        copy_windows(padding, 0, staged, {real.begin, 0, row_bytes}, columns.size());
        copy_windows(padding, 0, staged + real.end * row_bytes, {count - real.end, 0, row_bytes}, columns.size());
        if (real.size() == 0) continue;
        const Index src_row = (image * depth.input + z) * height.input + y + real.begin * height.stride;
        stage_rows(call.src + src_row * src_row_bytes + groups.begin * filter_.group_inputs,
                   staged + real.begin * row_bytes,
                   {real.size(), real.size() > 1 ? height.stride * src_row_bytes : 0, row_bytes}, columns, padding);
      }
    }
    if (weights_.panels.layout().mirror_offset != 0) {
      const MirrorArguments arguments{.staged = call.scratch, .pixels = pixels_in(box), .pitch = pitch_};
      code_->function<MirrorArguments>(Spec::mirror)(&arguments);
    }
  }

  /// Stages rows that lie inside the image. `src` is the start of the first.
  void stage_rows(const std::byte* src, std::byte* staged, CopyLoop rows, Range columns,
                  const std::byte* padding) const {
    const WindowAxis& width = filter_.window[2];
    const Index src_pitch = plan_.problem.src_pitch;
    const Range whole{std::clamp(whole_windows_.begin, columns.begin, columns.end),
                      std::clamp(whole_windows_.end, columns.begin, columns.end)};
    if (whole.size() > 0) {
      copy_windows(src + width.position(whole.begin, 0) * src_pitch, src_pitch,
                   staged + (whole.begin - columns.begin) * pitch_, rows, whole.size());
    }
    const CopyLoop padding_rows{rows.count, 0, rows.dst_step};
    for (const Range edge : {Range{columns.begin, whole.begin}, Range{whole.end, columns.end}}) {
      for (Index column = edge.begin; column < edge.end; ++column) {
        std::byte* const window = staged + (column - columns.begin) * pitch_;
        const Range taps = width.taps_inside(column);
        copy(copy_taps_, {padding, window, padding_rows, {taps.begin, 0, tap_bytes_}});
        copy(copy_taps_,
             {padding, window + taps.end * tap_bytes_, padding_rows, {width.kernel - taps.end, 0, tap_bytes_}});
        if (taps.size() == 0) continue;
        copy(copy_taps_, {src + width.position(column, taps.begin) * src_pitch,
                          window + taps.begin * tap_bytes_,
                          rows,
                          {taps.size(), taps.size() > 1 ? width.dilation * src_pitch : 0, tap_bytes_}});
      }
    }
  }

  /// Copies windows that need no padding, or with a pitch of 0 those that are all padding.
  void copy_windows(const std::byte* src, Index src_pitch, std::byte* staged, CopyLoop rows, Index count) const {
    if (rows.count == 0) return;
    const WindowAxis& width = filter_.window[2];
    const CopyLoop columns{count, count > 1 ? width.stride * src_pitch : 0, pitch_};
    if (plan_.spec.row_bytes != 0) {
      copy(copy_rows_, {src, staged, rows, columns});
      return;
    }
    for (Index tap = 0; tap < width.kernel; ++tap) {
      copy(copy_taps_, {src + tap * width.dilation * src_pitch, staged + tap * tap_bytes_, rows, columns});
    }
  }

  static void copy(isa::Function<CopyArguments> function, const CopyArguments& arguments) {
    if (arguments.inner.count > 0) function(&arguments);
  }

  Plan plan_;
  const Weights& weights_;
  isa::Target target_;
  isa::SharedCode code_;
  const Filter& filter_;
  Index pitch_;      ///< Of the pixels that the product reads.
  Index tap_bytes_;  ///< Once staged.
  isa::Function<CopyArguments> copy_rows_;
  isa::Function<CopyArguments> copy_taps_;
  Range whole_windows_;  ///< The output columns whose windows lie inside the image.
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const Weights& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::dense
