#include "kernels/dense/plan.h"

#include <algorithm>
#include <numeric>

namespace qkiln::kernels::dense {
namespace {

bool is_pointwise(const Window& window) {
  return std::ranges::all_of(window, [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.pad == 0 && axis.input == axis.output && (axis.stride == 1 || axis.input == 1);
  });
}

ConvolutionProblem as_one_row(ConvolutionProblem problem) {
  const Index pixels = problem.output_pixels();
  problem.batch = 1;
  problem.filter.window = {};
  problem.filter.window[2].input = problem.filter.window[2].output = pixels;
  return problem;
}

bool can_read_in_place(const ConvolutionProblem& problem, const Layout& layout, int tile) {
  constexpr Index longest_pitch = Index{1} << 24;
  constexpr int cache_ways = 8;
  return is_pointwise(problem.filter.window) && problem.src_type == DataType::u8 &&
         layout.operands == isa::Operands::bytes && layout.mirror_offset == 0 &&
         layout.run_bytes >= Layout::step_bytes && problem.src_pitch <= longest_pitch &&
         (tile <= cache_ways || !crowds_cache(problem.src_pitch));
}

Index staged_pitch(const Layout& layout) {
  return spread_pitch(layout.mirror_offset != 0 ? 2 * layout.mirror_offset
                                                : round_up(layout.run_bytes, Layout::step_bytes));
}

/// Filter rows `period` apart read the same input rows, `shift` output rows apart.
struct RowSharing {
  Index period = 1;
  Index shift = 0;

  [[nodiscard]] static RowSharing none(const WindowAxis& height) { return {.period = height.kernel}; }
  [[nodiscard]] static RowSharing of(const WindowAxis& height) {
    const Index common = std::gcd(height.stride, height.dilation);
    return {.period = std::min(height.stride / common, height.kernel), .shift = height.dilation / common};
  }

  [[nodiscard]] Index extra_rows(const WindowAxis& height) const { return (height.kernel - period) * shift; }
};

struct Box {
  Index slices = 1;
  Index rows = 1;
  Index columns = 1;
  RowSharing sharing{};
};

/// The largest box of whole images, whole rows or part of a row that takes no more scratch than `pixels` without
/// sharing would.
Box choose_box(const ConvolutionProblem& problem, const Layout& layout, Index pixels, int tile) {
  const WindowAxis& height = problem.filter.window[1];
  const Index width = problem.filter.window[2].output;
  Box box{.columns = width, .sharing = RowSharing::none(height)};
  if (width > pixels) {
    box.columns = even_block(width, pixels, tile);
    return box;
  }
  box.rows = even_block(height.output, pixels / width);
  if (box.rows == height.output) {
    box.slices = even_block(problem.batch * problem.filter.window[0].output, pixels / width / height.output);
  }
  // Sharing ends at the edge of an image, so tiny images are better off together.
  if (layout.runs == 1 || (box.slices > 1 && width * height.output < 4 * tile)) return box;
  const RowSharing sharing = RowSharing::of(height);
  const Index most_rows = (pixels / width * height.kernel - sharing.extra_rows(height)) / sharing.period;
  if (most_rows <= sharing.shift) return box;
  const Index rows = even_block(height.output, most_rows);
  return rows > sharing.shift ? Box{.rows = rows, .columns = width, .sharing = sharing} : box;
}

void lay_out_planes(Plan& plan, const Box& box) {
  const Layout& layout = plan.spec.panels.layout;
  const Window& window = plan.problem.filter.window;
  const Index row_bytes = box.columns * plan.spec.panels.pixel_pitch;
  const Index joined_bytes = layout.run_bytes / (window[0].kernel * window[1].kernel);
  const auto [period, shift] = box.sharing;
  Index offset = 0;
  for (Index depth_tap = 0; depth_tap < window[0].kernel; ++depth_tap) {
    for (Index row_tap = 0; row_tap < period; ++row_tap) {
      const Index extra_rows = (window[1].kernel - 1 - row_tap) / period * shift;
      plan.planes.push_back({.depth_tap = depth_tap, .row_tap = row_tap, .extra_rows = extra_rows, .offset = offset});
      offset += layout.runs == 1 ? joined_bytes : (box.slices * box.rows + extra_rows) * row_bytes;
    }
    for (Index row_tap = 0; row_tap < window[1].kernel; ++row_tap) {
      const Plane& plane = plan.planes[depth_tap * period + row_tap % period];
      plan.run_offsets.push_back(plane.offset + row_tap / period * shift * row_bytes);
    }
  }
}

}  // namespace

Plan make_plan(const ConvolutionProblem& problem, const Weights& weights, const isa::Target& target) {
  const Layout& layout = weights.panels.layout();
  const Filter& filter = problem.filter;
  const int tile = tile_pixels(target, layout.operands, layout.panel_vectors);
  const int panel_channels = weights.panels.panel_channels();
  const bool in_place = can_read_in_place(problem, layout, tile);

  Plan plan{.problem = is_pointwise(filter.window) ? as_one_row(problem) : problem};
  plan.spec.panels = {.layout = layout,
                      .pixel_pitch = in_place ? problem.src_pitch : staged_pitch(layout),
                      .channels = filter.group_outputs >= panel_channels ? panel_channels : 0,
                      .output = problem.output};
  plan.spec.tail_channels = static_cast<int>(filter.group_outputs % panel_channels);
  plan.panels = ceil_div(filter.group_outputs, panel_channels);

  // If all weights fit in half of L1, the pixels take the other half. If not, the pixels stay in L2 while the panels
  // pass over them: as many at a time as fit in L1, or failing that in a quarter of L2. Listed steps use so few
  // bytes of weights per cycle that these are best streamed from L2, half of it at a time.
  const Index panel_bytes = weights.panels.size_bytes() / weights.panels.count();
  const Index for_panels = panel_bytes <= target.l1_bytes / 2 ? target.l1_bytes / 2 : target.l2_bytes / 4;
  plan.panels_per_pass = even_block(plan.panels, (layout.listed ? target.l2_bytes / 2 : for_panels) / panel_bytes);
  const Index pixel_bytes = layout.runs * staged_pitch(layout);
  const bool one_pass = plan.panels_per_pass == plan.panels && layout.runs == 1;
  const Index for_pixels = one_pass ? target.l1_bytes / 2 : target.l2_bytes / 2;
  const Index least_tiles = std::clamp<Index>(target.l2_bytes / 2 / pixel_bytes / tile, 1, 8);
  const Index pixels = std::clamp<Index>(for_pixels / pixel_bytes / tile, least_tiles, 64) * tile;

  const Box box = choose_box(plan.problem, layout, pixels, tile);
  const Window& window = plan.problem.filter.window;
  plan.boxes = TileGrid<4>({plan.problem.batch * window[0].output, window[1].output, window[2].output, filter.groups},
                           {box.slices, box.rows, box.columns, 1});
  if (in_place) return plan;

  plan.spec.taps = {
      .bytes = filter.group_inputs, .is_signed = problem.src_type == DataType::s8, .operands = layout.operands};
  if (window[2].kernel > 1 && window[2].dilation == 1 && problem.src_pitch == filter.group_inputs) {
    plan.spec.row_bytes = window[2].kernel * filter.group_inputs;
  }
  lay_out_planes(plan, box);
  plan.scratch_bytes = pixels * pixel_bytes;
  return plan;
}

isa::Assembly generate(const Spec& spec, const isa::Target& target) {
  MultiplySpec tail = spec.panels;
  tail.channels = spec.tail_channels;
  CopySpec rows = spec.taps;
  rows.bytes = spec.row_bytes;

  isa::Emitter emit(target);
  emit_multiply(emit, spec.panels);
  emit_multiply(emit, tail);
  emit_copy(emit, rows);
  emit_copy(emit, spec.taps);
  emit_mirror(emit, spec.panels.layout.mirror_offset);
  return emit.finish();
}

std::string name_of(const Spec& spec) {
  const Layout& layout = spec.panels.layout;
  return join({"dense_", layout.runs, "x", layout.run_bytes, "_to_", spec.panels.channels, "+", spec.tail_channels, "_",
               spec.panels.output.type});
}

}  // namespace qkiln::kernels::dense
