#include "kernels/depthwise/driver.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "kernels/depthwise/band_driver.h"

namespace qkiln::kernels::depthwise {
namespace {

struct Box {
  Index image = 0;
  Index plane = 0;
  Range lines{};
  Index first_column = 0;
  Index columns = 0;  ///< They lie the axis's `spacing` apart.
};

/// Calls `body(entry, position)` for the table's entries along an axis, from those of output `first` on.
template <class Body>
void for_each_entry(const CompactAxis& axis, Index first, Index count, const Body& body) {
  const WindowAxis& window = axis.window;
  const Index run = axis.stride < window.kernel ? count : window.kernel;
  for (Index entry = 0, start = window.position(first, 0); entry < count; start += window.stride) {
    for (Index tap = 0; tap < run && entry < count; ++tap) body(entry++, start + tap * window.dilation);
  }
}

/// The addresses of a box's source, in the scratch.
class Table {
 public:
  Table(const Plan& plan, const ConvolutionCall& call)
      : plan_(plan),
        spec_(plan.spec.bands),
        src_(reinterpret_cast<Entry>(call.src)),
        padding_(reinterpret_cast<Entry>(OutputValues::padding(call))),
        entries_(array_at<Entry>(call.scratch)),
        masks_(row_at(plan.table_rows)),
        offsets_(row_at(plan.table_rows + 1)),
        skips_(reinterpret_cast<std::int32_t*>(row_at(plan.table_rows + 2))) {}

  void fill(const Box& box) {
    const CompactAxis& lines = plan_.axes[1];
    const Index width = plan_.axes[2].entries_for(box.columns);
    const std::pair columns(box.first_column, box.columns);
    if (std::exchange(described_, columns) != columns) describe_columns(box.first_column, width);
    const Index height = lines.entries_for(box.lines.size() + (plan_.fetches_ahead ? 1 : 0));
    for_each_row(box, box.lines.begin, height, [&](Index number, std::optional<Entry> start) {
      start ? fill_row(row_at(number), width, *start) : static_cast<void>(std::fill_n(row_at(number), width, padding_));
    });
  }

  void point_at(const Box& box, Index line, MultiplyArguments& arguments) const {
    arguments.table = row_at((line - box.lines.begin) * plan_.axes[1].stride * plan_.axes[0].window.kernel);
    arguments.skips = skips_;
    arguments.fetches_ahead = plan_.fetches_ahead ? 1 : 0;
  }

  void find_skips(const Box& box, Index line) const {
    const int shift = std::countr_zero<unsigned>(spec_.format.sweeps[0].rows);
    std::fill_n(skips_, spec_.format.sweep_count(), 1);
    for_each_row(box, line, plan_.axes[1].window.kernel, [&](Index number, std::optional<Entry> start) {
      if (start) skips_[number >> shift] = 0;
    });
  }

 private:
  [[nodiscard]] Entry* row_at(Index number) const { return entries_ + number * plan_.table_columns; }

  void describe_columns(Index first, Index width) const {
    const CompactAxis& columns = plan_.axes[2];
    for_each_entry(columns, first, width, [&](Index entry, Index column) {
      const bool is_read = columns.window.is_inside(column);
      masks_[entry] = is_read ? ~Entry{0} : 0;
      offsets_[entry] = is_read ? column * plan_.src_pitches[2] : padding_;
    });
  }

  /// Calls `body(number, start)`, without a start for a row in the padding.
  template <class Body>
  void for_each_row(const Box& box, Index first_line, Index height, const Body& body) const {
    const CompactAxis& planes = plan_.axes[0];
    const CompactAxis& lines = plan_.axes[1];
    for_each_entry(lines, first_line, height, [&](Index entry, Index row) {
      for (Index tap = 0; tap < planes.window.kernel; ++tap) {
        const Index plane = planes.window.position(box.plane, tap);
        std::optional<Entry> start;
        if (planes.window.is_inside(plane) && lines.window.is_inside(row)) {
          start = src_ + box.image * plan_.image_pitch + plane * plan_.src_pitches[0] + row * plan_.src_pitches[1];
        }
        body(entry * planes.window.kernel + tap, start);
      }
    });
  }

  /// It has no branch, so that the compiler vectorizes it.
  void fill_row(Entry* __restrict entries, Index width, Entry start) const {
#pragma GCC unroll 4
    for (Index column = 0; column < width; ++column) entries[column] = (start & masks_[column]) + offsets_[column];
  }

  const Plan& plan_;
  const MultiplySpec& spec_;
  Entry src_;
  Entry padding_;
  Entry* entries_;
  Entry* masks_;
  Entry* offsets_;
  std::int32_t* skips_;
  std::pair<Index, Index> described_{};  ///< The first column and the count that the masks and offsets are for.
};

class TableDriver final : public BandDriver {
 public:
  using BandDriver::BandDriver;

  void run(const ConvolutionCall& call, const Share& share) const override {
    Calls calls = calls_for(call, share.panels);
    Table table(plan_, call);
    plan_.boxes.for_each(share.rows, [&](const TileGrid<4>::Tile& place) {
      const Box box = box_at(place);
      if (box.columns == 0) return;
      table.fill(box);
      for (Index line = box.lines.begin; line < box.lines.end; ++line) {
        table.find_skips(box, line);
        for (MultiplyArguments& arguments : calls) table.point_at(box, line, arguments);
        const Index first = dst_pixel(box.image, box.plane, line, box.first_column);
        multiply(calls, call, {box.columns, first, plan_.axes[2].spacing * dst_spacing(2)});
      }
    });
  }

 private:
  /// The last box of a strand that is shorter than the others may have no columns.
  [[nodiscard]] Box box_at(const TileGrid<4>::Tile& place) const {
    const auto& [strands, lines, columns, planes] = place;
    const CompactAxis& axis = plan_.axes[2];
    Box box{strands.begin, planes.begin, lines, columns.begin, columns.size()};
    if (axis.spacing == 1) return box;
    box.image = strands.begin / axis.spacing;
    box.first_column = strands.begin % axis.spacing + columns.begin * axis.spacing;
    if (box.first_column + (box.columns - 1) * axis.spacing >= axis.window.output) --box.columns;
    return box;
  }
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  const Schedule schedule = plan.spec.bands.schedule;
  if (schedule == Schedule::cropped) return make_cropped_kernel(std::move(plan), weights, target, std::move(code));
  if (schedule == Schedule::rolling) return make_rolling_kernel(std::move(plan), weights, target, std::move(code));
  return std::make_unique<TableDriver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::depthwise
