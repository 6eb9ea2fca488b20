#include "kernels/dense/driver.h"

#include <algorithm>

#include "kernels/product/passes.h"

namespace qkiln::kernels::dense {
namespace {

using product::CopyArguments;
using product::CopyLoop;

struct Box {
  Range slices;
  Range rows;
  Range columns;

  [[nodiscard]] Index pixels() const { return slices.size() * rows.size() * columns.size(); }
};

class Driver final : public ConvolutionKernel {
 public:
  Driver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
      : ConvolutionKernel(target.name, join({"dense_", to_string(plan.spec.panels.format.arithmetic)}), plan.work),
        plan_(std::move(plan)),
        weights_(weights),
        target_(target),
        code_(std::move(code)),
        filter_(plan_.problem.filter),
        format_(plan_.spec.panels.format),
        pitch_(plan_.spec.panels.pixel_pitch),
        tap_bytes_(filter_.group_inputs * element_bytes(format_.operands())),
        whole_windows_(filter_.window[2].whole_windows()),
        outputs_are_adjacent_(plan_.problem.outputs_are_adjacent()),
        passes_(filter_, format_, target, weights, plan_.panels_per_pass) {}

  Index scratch_bytes() const override { return plan_.scratch_bytes; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, filter_.group_outputs);
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    for_each_box(share.rows, [&](const Box& box) {
      for_each_stretch(share.panels, plan_.group_panels, [&](Index group, Range panels) {
        if (!plan_.sheets.empty()) stage(call, box, group);
        multiply(call, box, group, panels);
      });
    });
  }

 private:
  /// Cuts rows of the work into as few boxes as the plan allows, of nearly equal size.
  template <class Body>
  void for_each_box(Range work_rows, const Body& body) const {
    const Index height = filter_.window[1].output;
    const Index width = filter_.window[2].output;
    const Index per_row = ceil_div(width, plan_.work_row_pixels);
    for (Index next = work_rows.begin; next < work_rows.end;) {
      const Index left = work_rows.end - next;
      const Index slice = next / per_row / height;
      const Index row = next / per_row % height;
      Box box{.slices = {slice, slice + 1}, .rows = {row, row + 1}, .columns = {0, width}};
      if (per_row > 1) {
        const Index first = next % per_row;
        const Index count =
            even_block(std::min(left, per_row - first), ceil_div(plan_.box.columns, plan_.work_row_pixels));
        box.columns = {first * plan_.work_row_pixels, std::min((first + count) * plan_.work_row_pixels, width)};
        next += count;
      } else {
        box.rows.end = row + even_block(std::min(left, height - row), plan_.box.rows);
        if (box.rows.size() == height) box.slices.end = slice + even_block(left / height, plan_.box.slices);
        next += box.slices.size() * box.rows.size();
      }
      body(box);
    }
  }

  void multiply(const ConvolutionCall& call, const Box& box, Index group, Range panels) const {
    const ConvolutionProblem& problem = plan_.problem;
    const Index first_pixel =
        (box.slices.begin * filter_.window[1].output + box.rows.begin) * filter_.window[2].output + box.columns.begin;
    const std::byte* const src =
        plan_.sheets.empty() ? call.src + first_pixel * pitch_ + group * filter_.group_inputs : call.scratch;
    product::MultiplyArguments arguments{.run_offsets = plan_.run_offsets.data(),
                                         .pixels = outputs_are_adjacent_ ? box.pixels() : box.columns.size(),
                                         .dst_pitch = problem.dst_pitch * problem.dst_spacing[3],
                                         .residual_pitch = problem.residual_pitch * problem.dst_spacing[3]};
    passes_.for_each(call, group, panels, arguments, [&](Index channel, bool is_tail) {
      if (plan_.spec.panels.fetches_ahead) aim_ahead(arguments);
      const auto multiply_from = [&](Index staged, Index pixel) {
        arguments.src = src + staged * pitch_;
        arguments.dst = call.dst + pixel * problem.dst_pitch + channel * size_of(problem.output.type);
        if (call.residual != nullptr) arguments.residual = call.residual + pixel * problem.residual_pitch + channel;
        if (call.row_sources != nullptr) arguments.row_sources = call.row_sources + pixel;
        code_->call(is_tail ? Spec::multiply_tail : Spec::multiply_panels, arguments);
      };
      if (outputs_are_adjacent_) {
        multiply_from(0, first_pixel);
        return;
      }
      // The product stores at one pitch, so outputs that lie apart take a call for each row.
      Index staged = 0;
      for (Index slice = box.slices.begin; slice < box.slices.end; ++slice) {
        const Index start = problem.dst_pixel(slice, 0, box.columns.begin);
        for (Index row = box.rows.begin; row < box.rows.end; ++row, staged += box.columns.size()) {
          multiply_from(staged, start + row * problem.dst_spacing[2]);
        }
      }
    });
  }

  void aim_ahead(product::MultiplyArguments& arguments) const {
    const Index steps = format_.runs * format_.steps_per_run();
    passes_.aim_ahead(arguments, steps * format_.panel_vectors * target_.vector_bytes,
                      ceil_div(steps * arguments.pixels, plan_.tile_pixels));
  }

  void stage(const ConvolutionCall& call, const Box& box, Index group) const {
    const auto& [slices, rows, columns] = box;
    const WindowAxis& depth = filter_.window[0];
    const WindowAxis& height = filter_.window[1];
    const Index src_row_bytes = filter_.window[2].input * plan_.problem.src_pitch;
    const Index row_bytes = columns.size() * pitch_;
    const std::byte* const padding = OutputValues::padding(call);
    for (Index slice = slices.begin; slice < slices.end; ++slice) {
      const Index image = slice / depth.output;
      for (const Sheet& sheet : plan_.sheets) {
        std::byte* const staged = call.scratch + sheet.offset + (slice - slices.begin) * rows.size() * row_bytes;
        const Index z = depth.position(slice - image * depth.output, sheet.depth_tap);
        const Index y = height.position(rows.begin, sheet.row_tap);
        const Index count = rows.size() + sheet.extra_rows;
        const Range present = inside(y, height.stride, z >= 0 && z < depth.input ? count : 0, height.input);
        copy_windows(padding, 0, staged, {present.begin, 0, row_bytes}, columns.size());
        copy_windows(padding, 0, staged + present.end * row_bytes, {count - present.end, 0, row_bytes}, columns.size());
        if (present.size() == 0) continue;
        const Index src_row = (image * depth.input + z) * height.input + y + present.begin * height.stride;
        stage_rows(
            call.src + src_row * src_row_bytes + group * filter_.group_inputs, staged + present.begin * row_bytes,
            {present.size(), present.size() > 1 ? height.stride * src_row_bytes : 0, row_bytes}, columns, padding);
      }
    }
    if (format_.arithmetic == product::Arithmetic::mirrored) {
      code_->call(Spec::mirror, {.staged = call.scratch, .pixels = box.pixels(), .pitch = pitch_});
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
    const CopyLoop padding_rows{rows.count, 0, rows.dst_pitch};
    for (const Range edge : {Range{columns.begin, whole.begin}, Range{whole.end, columns.end}}) {
      for (Index column = edge.begin; column < edge.end; ++column) {
        std::byte* const window = staged + (column - columns.begin) * pitch_;
        const Range taps = width.taps_inside(column);
        copy(Spec::copy_taps, {padding, window, padding_rows, {taps.begin, 0, tap_bytes_}});
        copy(Spec::copy_taps,
             {padding, window + taps.end * tap_bytes_, padding_rows, {width.kernel - taps.end, 0, tap_bytes_}});
        if (taps.size() == 0) continue;
        copy(Spec::copy_taps, {src + width.position(column, taps.begin) * src_pitch,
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
      copy(Spec::copy_rows, {src, staged, rows, columns});
      return;
    }
    for (Index tap = 0; tap < width.kernel; ++tap) {
      copy(Spec::copy_taps, {src + tap * width.dilation * src_pitch, staged + tap * tap_bytes_, rows, columns});
    }
  }

  void copy(isa::Entry<CopyArguments> entry, const CopyArguments& arguments) const {
    if (arguments.inner.count > 0) code_->call(entry, arguments);
  }

  Plan plan_;
  PackedView weights_;
  const isa::Target& target_;
  isa::SharedCode code_;
  const Filter& filter_;
  const product::Format& format_;
  Index pitch_;          ///< Of the pixels that the product reads.
  Index tap_bytes_;      ///< Once staged.
  Range whole_windows_;  ///< The output columns whose windows lie inside the image.
  bool outputs_are_adjacent_;
  product::Passes passes_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::dense
