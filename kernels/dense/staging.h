#pragma once

// The two ways in which a box's source reaches the scratch, one group or one bundle at a time. format.h has a diagram
// of each.

#include "kernels/dense/plan.h"

namespace qkiln::kernels::dense {

/// What both work with.
struct BoxStaging {
  const Plan& plan;
  const isa::Code& code;
  const ConvolutionCall& call;
  const Box& box;

  [[nodiscard]] const Filter& filter() const { return plan.problem.filter; }
  [[nodiscard]] Index tap_bytes() const { return plan.spec.taps.bytes * element_bytes(plan.spec.taps.operands); }

  void copy(isa::Entry<product::CopyArguments> entry, const product::CopyArguments& arguments) const {
    if (arguments.outer.count > 0 && arguments.inner.count > 0) code.call(entry, arguments);
  }
  /// For a format that has a layout. The mirror is then made a line at a time.
  void mirror_rows(Index rows, Index bytes) const {
    const Index pitch = plan.spec.panels.format.layout.row_pitch;
    copy(Spec::mirror, {call.scratch,
                        call.scratch + plan.mirror_offset,
                        {rows, pitch, pitch},
                        {ceil_div(bytes, cache_line), cache_line, cache_line}});
  }
};

class Strip : BoxStaging {
 public:
  /// Writes the padding, which is the same for all groups.
  explicit Strip(const BoxStaging& staging);

  /// Where a group's pixels lie. It copies them with the rest of their bundle, unless it just has.
  [[nodiscard]] const std::byte* stage(Index group);
  /// From the source of one row of outputs to that of the next.
  [[nodiscard]] Index row_pitch() const { return filter().window[1].stride * image_row_pitch(); }

 private:
  /// Positions count from the strip's first.
  struct Axis {
    /// It holds every `step`th pixel of the image, for every `step`th of these outputs.
    Axis(const WindowAxis& axis, Range outputs, Index step);

    Index origin;  ///< In the image.
    Index size;
    Range present;
  };

  [[nodiscard]] const product::Bundle& bundle() const { return plan.spec.bundle; }
  [[nodiscard]] Index planes() const { return filter().window[0].kernel; }
  [[nodiscard]] Index image_row_pitch() const { return planes() * plan.strip_pitch; }
  [[nodiscard]] std::byte* place(Index plane, Index row, Index column) const;
  void pad(Index plane, Range rows, Range columns) const;
  void copy_plane(Index plane) const;

  Axis rows_;
  Axis columns_;
  Index image_;
  Index output_plane_;
  Range present_planes_;  ///< Those of the filter that meet the image in this box.
  Range groups_{};        ///< Those that it holds.
};

class Sheets : BoxStaging {
 public:
  explicit Sheets(const BoxStaging& staging) : BoxStaging(staging) {}

  void fill(Index group) const;
  [[nodiscard]] Index row_pitch() const { return box.columns.size() * pitch(); }

 private:
  [[nodiscard]] Index pitch() const { return plan.spec.panels.pixel_pitch; }
  /// Stages rows that lie inside the image. `src` is the start of the first, and `whole` the box's columns whose
  /// windows lie inside it too.
  void stage_rows(const std::byte* src, std::byte* staged, product::CopyLoop rows, Range whole) const;
  /// Copies windows that need no padding, or with a pitch of 0 those that are all padding.
  void copy_windows(const std::byte* src, Index src_pitch, std::byte* staged, product::CopyLoop rows,
                    Index count) const;
  void mirror() const;
};

}  // namespace qkiln::kernels::dense
