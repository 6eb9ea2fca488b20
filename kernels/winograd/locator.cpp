#include "kernels/winograd/locator.h"

#include <algorithm>
#include <span>

#include "kernels/output/values.h"

namespace qkiln::kernels::winograd {
namespace {

/// Neighbouring patches of a row.
struct Stretch {
  std::span<Patch> patches{};
  int side = 0;
  Index dilation = 1;  ///< So many strands take turns.
  Index first_strand = 0;
  Index first_output = 0;
};

/// Where a row of patches meets a tensor, in squares of pixels that may reach beyond it.
struct Squares {
  Index first_pixel = 0;  ///< In their top row and the tensor's first column.
  Index row_pixels = 0;   ///< From one of their rows to the next.
  Range rows{};           ///< Those inside.
  Index column_pixels = 1;
  Index width = 0;
  Index shift = 0;  ///< From a patch's first output to its square's first column.
};

struct Tensor {
  const std::byte* start;
  Index pitch;
  const std::byte* outside;  ///< Stands for the pixels beyond it.
  const std::byte** (*addresses_in)(Patch&);
};

/// Spares the usual patch the divisions.
Range inside_of(Index first, Index step, Index count, Index size) {
  return first >= 0 && first + (count - 1) * step < size ? Range{0, count} : inside(first, step, count, size);
}

/// The size is a constant so that the usual patch, which lies inside, takes no loop.
template <int size>
void list(const Stretch stretch, const Squares squares, const Tensor tensor) {
  const Index row_bytes = squares.row_pixels * tensor.pitch;
  const Index column_bytes = stretch.dilation * squares.column_pixels * tensor.pitch;
  Index left = stretch.first_output + squares.shift;
  Index strand = stretch.first_strand;
  for (Patch& patch : stretch.patches) {
    const std::byte** const addresses = tensor.addresses_in(patch);
    const Index corner = (squares.first_pixel + left * squares.column_pixels) * tensor.pitch;
    const auto list_inside = [&](Index row, Index column) {
      addresses[row * size + column] = tensor.start + (corner + row * row_bytes + column * column_bytes);
    };
    const Range columns = inside_of(left, stretch.dilation, size, squares.width);
    if (squares.rows.size() == size && columns.size() == size) {
#pragma GCC unroll 36
      for (int place = 0; place < size * size; ++place) list_inside(place / size, place % size);
    } else {
      std::fill_n(addresses, size * size, tensor.outside);
      for (Index row = squares.rows.begin; row < squares.rows.end; ++row) {
        for (Index column = columns.begin; column < columns.end; ++column) list_inside(row, column);
      }
    }
    strand = strand + 1 < stretch.dilation ? strand + 1 : 0;
    left += strand > 0 ? 1 : 1 + (stretch.side - 1) * stretch.dilation;
  }
}

Squares inputs_of(const Window& window, Index slice, Index output_row, const Subfilter& subfilter, int size) {
  const auto& [depth, height, width] = static_cast<const std::array<WindowAxis, 3>&>(window);
  const Index z = depth.position(slice % depth.output, subfilter[0]);
  if (!depth.is_inside(z)) return {};
  const Index top = height.position(output_row, subfilter[1]);
  return {.first_pixel = ((slice / depth.output * depth.input + z) * height.input + top) * width.input,
          .row_pixels = height.dilation * width.input,
          .rows = inside_of(top, height.dilation, size, height.input),
          .width = width.input,
          .shift = width.position(0, subfilter[2])};
}

Squares outputs_of(const ConvolutionProblem& problem, Index slice, Index row, int size) {
  const WindowAxis& height = problem.filter.window[1];
  return {.first_pixel = problem.dst_pixel(slice, row, 0),
          .row_pixels = height.dilation * problem.dst_spacing[2],
          .rows = inside_of(row, height.dilation, size, height.output),
          .column_pixels = problem.dst_spacing[3],
          .width = problem.filter.window[2].output};
}

}  // namespace

void locate(const Plan& plan, const ConvolutionCall& call, Range patches, Patch* next) {
  const ConvolutionProblem& problem = plan.problem;
  const Window& window = problem.filter.window;
  const PatchSize patch = plan.format.patch;
  const auto list_inputs = patch.side == 2 ? list<4> : list<6>;
  const auto list_outputs = patch.side == 2 ? list<2> : list<4>;
  const std::byte* const discard = call.scratch + plan.discard_offset;
  const Tensor src{call.src, problem.src_pitch, OutputValues::padding(call), [](Patch& of) { return of.src.data(); }};
  const Tensor dst{call.dst, problem.dst_pitch, discard, [](Patch& of) { return of.dst.data(); }};
  const Tensor residual{call.residual, problem.residual_pitch, discard, [](Patch& of) { return of.residual.data(); }};
  for_each_stretch(patches, plan.patch_columns, [&](Index number, Range columns) {
    const Index slice = number / plan.patch_rows;
    const Index row = first_output(window[1], patch, number % plan.patch_rows);
    Stretch stretch{.patches = std::span(next, columns.size()),
                    .side = patch.side,
                    .dilation = window[2].dilation,
                    .first_strand = columns.begin % window[2].dilation,
                    .first_output = first_output(window[2], patch, columns.begin)};
    const Squares outputs = outputs_of(problem, slice, row, patch.side);
    list_outputs(stretch, outputs, dst);
    if (call.residual != nullptr) list_outputs(stretch, outputs, residual);
    for (std::size_t each = 0; each < plan.subfilters.size(); ++each) {
      stretch.patches = std::span(next + each * patches.size(), columns.size());
      list_inputs(stretch, inputs_of(window, slice, row, plan.subfilters[each], patch.inputs()), src);
    }
    next += columns.size();
  });
}

}  // namespace qkiln::kernels::winograd
