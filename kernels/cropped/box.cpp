#include "kernels/cropped/box.h"

#include <algorithm>
#include <utility>

namespace qkiln::kernels::cropped {
namespace {

/// Where the pixels of a box lie, in bytes.
struct Placement {
  Index first = 0;
  Boxes::Sizes pitches{};
};

/// Calls `body` with both places of each pixel, row by row.
void for_each_pixel(const Box& box, Placement a, Placement b, const auto& body) {
  const Boxes::Sizes sizes{box[0].size(), box[1].size(), box[2].size(), box[3].size()};
  const auto along = [&](std::size_t axis, const auto& inner) {
    return [&, axis, inner](Index in_a, Index in_b) {
      for (Index left = sizes[axis]; left > 0; --left, in_a += a.pitches[axis], in_b += b.pitches[axis]) {
        inner(in_a, in_b);
      }
    };
  };
  along(0, along(1, along(2, along(3, body))))(a.first, b.first);
}

/// Of the window.
std::size_t fastest_axis(const Plan& plan) { return plan.shared_axis.value_or(3) - 1; }

/// From the tap's place and outputs. `follows` says whether the one before differs only along the fastest axis.
void describe(const Plan& plan, bool follows, Tap& tap) {
  const Window& window = plan.problem.filter.window;
  tap.number = (tap.place[0] * window[1].kernel + tap.place[1]) * window[2].kernel + tap.place[2];
  tap.new_pixels = count_pixels(tap.outputs);
  if (!plan.shared_axis) return;
  const std::size_t axis = fastest_axis(plan);
  const Range own = tap.outputs[1 + axis];
  const Index across = tap.new_pixels / own.size();
  tap.new_pixels = follows ? 0 : across * window[axis].input;
  tap.first_listed = across * own.begin;
  tap.first_staged = across * window[axis].position(own.begin, tap.place[axis]);
}

/// Moves a tap on until it has outputs, if any does. It may start one beyond the end of the fastest axis.
bool find_outputs(const Plan& plan, const Box& box, Tap& tap) {
  const Window& window = plan.problem.filter.window;
  std::array<Index, 3>& place = tap.place;
  const auto meets = [&](std::size_t axis) {
    const Range reach = plan.reach[axis][place[axis]];
    const Range own = box[1 + axis];
    tap.outputs[1 + axis] = {std::max(reach.begin, own.begin), std::min(reach.end, own.end)};
    return tap.outputs[1 + axis].size() > 0;
  };
  const std::size_t inner = fastest_axis(plan);
  const std::size_t middle = inner == 2 ? 1 : 2;
  const std::size_t outer = inner == 0 ? 1 : 0;
  bool follows = place[inner] > 0;
  for (; place[outer] < window[outer].kernel; ++place[outer], place[middle] = 0) {
    if (!meets(outer)) continue;
    for (; place[middle] < window[middle].kernel; ++place[middle], place[inner] = 0, follows = false) {
      if (!meets(middle)) continue;
      for (; place[inner] < window[inner].kernel; ++place[inner]) {
        if (!meets(inner)) continue;
        describe(plan, follows, tap);
        return true;
      }
    }
  }
  return false;
}

}  // namespace

std::optional<Tap> first_tap(const Plan& plan, const Box& box) {
  std::optional<Tap> first = Tap{.outputs = box};
  if (!find_outputs(plan, box, *first)) first.reset();
  return first;
}

std::optional<Tap> next_tap(const Plan& plan, const Box& box, const Tap& tap) {
  std::optional<Tap> next = tap;
  ++next->place[fastest_axis(plan)];
  if (!find_outputs(plan, box, *next)) next.reset();
  return next;
}

void list_sheet(const Plan& plan, const Box& box, const Tap& tap, const std::byte* src, std::byte* sums,
                product::ListedPixel* list) {
  Box listed = tap.outputs;
  Placement in_src;
  Placement in_sums;
  Index src_pitch = plan.problem.src_pitch;
  Index sums_pitch = plan.spec.sums_pitch;
  const auto place_along = [&](std::size_t axis, const WindowAxis& window, Index tap_index) {
    Range& outputs = listed[axis];
    if (axis == plan.shared_axis) {
      outputs = box[axis];
    } else {
      in_src.first += window.position(outputs.begin, tap_index) * src_pitch;
    }
    // A stride that is never taken may be too long to multiply.
    in_src.pitches[axis] = outputs.size() > 1 ? window.stride * src_pitch : 0;
    src_pitch *= window.input;
    in_sums.first += (outputs.begin - box[axis].begin) * sums_pitch;
    in_sums.pitches[axis] = sums_pitch;
    sums_pitch *= box[axis].size();
  };
  for (const std::size_t axis : {2, 1, 0}) place_along(1 + axis, plan.problem.filter.window[axis], tap.place[axis]);
  place_along(0, WindowAxis{}, 0);

  if (plan.shared_axis) {
    std::swap(listed[0], listed[*plan.shared_axis]);
    for (Placement* const each : {&in_src, &in_sums}) std::swap(each->pitches[0], each->pitches[*plan.shared_axis]);
  }
  for_each_pixel(listed, in_src, in_sums, [&list, src, sums](Index from, Index to) {
    list->src = src + from;
    list->dst = sums + to;
    ++list;
  });
}

void list_outputs(const Plan& plan, const Box& box, const ConvolutionCall& call, product::ListedPixel* list) {
  const ConvolutionProblem& problem = plan.problem;
  const auto at_pitch = [&](Index pitch) {
    Placement placement;
    for (std::size_t axis = 0; axis < box.size(); ++axis) {
      placement.pitches[axis] = problem.dst_spacing[axis] * pitch;
      placement.first += box[axis].begin * placement.pitches[axis];
    }
    return placement;
  };
  for_each_pixel(box, at_pitch(problem.dst_pitch), at_pitch(problem.residual_pitch),
                 [&list, dst = call.dst, residual = call.residual](Index in_dst, Index in_residual) {
                   list->dst = dst + in_dst;
                   list->residual = residual + in_residual;
                   ++list;
                 });
}

}  // namespace qkiln::kernels::cropped
