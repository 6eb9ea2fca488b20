#include "reorder/loops.h"

#include <algorithm>
#include <numeric>

#include "reorder/digits.h"

namespace qkiln::reorder {
namespace {

/// Cuts ranges of one logical axis into nests.
class AxisSplitter {
 public:
  AxisSplitter(const Problem& problem, int axis, bool is_padding)
      : src_bytes_(size_of(problem.src.type())),
        dst_bytes_(size_of(problem.dst.type())),
        dst_(digits_of(problem.dst, axis)) {
    if (is_padding) return;
    src_ = digits_of(problem.src, axis);
    const ReorderOptions& options = problem.options;
    const auto pitch = [&](std::optional<Axes> axes) {
      return problem.stride_along(axis, axes) * Index{sizeof(float)};
    };
    linear_.pitches[Stream::src_scale] = pitch(options.src_scales);
    linear_.pitches[Stream::src_zero_point] = pitch(options.src_zero_points);
    linear_.pitches[Stream::dst_scale] = linear_.pitches[Stream::estimate_factor] = pitch(options.dst_scales);
    linear_.pitches[Stream::dst_zero_point] = linear_.pitches[Stream::dst_addend] = pitch(options.dst_zero_points);
    if (options.compensation) linear_.pitches[Stream::compensation] = pitch(options.compensation->axes);
  }

  void split(Index begin, Index end, std::vector<Nest>& nests) const {
    if (begin >= end) return;
    // The pattern of the digits that change within the range repeats with their common multiple.
    Index period = 1;
    Index largest = 1;
    for (const auto* digits : {&src_, &dst_}) {
      for (const Digit& digit : *digits) {
        if (begin / digit.weight == (end - 1) / digit.weight) continue;
        largest = std::max(largest, digit.weight);
        const Index factor = digit.weight / std::gcd(period, digit.weight);
        period = factor > end / period ? end : period * factor;
      }
    }
    const Index first = round_up(begin, period);
    const Index periods = (end - first) / period;
    if (end - begin == 1) {
      nests.push_back({.origin = offsets_at(begin)});
    } else if (periods >= 2) {
      split(begin, first, nests);
      const std::size_t repeated = nests.size();
      split(first, first + period, nests);
      Loop loop{.extent = periods, .pitches = offsets_at(first + period)};
      advance(loop.pitches, {.pitches = offsets_at(first)}, -1);
      for (std::size_t nest = repeated; nest < nests.size(); ++nest) nests[nest].loops.push_back(loop);
      split(first + periods * period, end, nests);
    } else {
      for (Index cut = begin / largest * largest; cut < end; cut += largest) {
        split(std::max(cut, begin), std::min(cut + largest, end), nests);
      }
    }
  }

 private:
  [[nodiscard]] Offsets offsets_at(Index index) const {
    Offsets offsets{};
    advance(offsets, linear_, index);
    offsets[Stream::src] = offset_along(src_, index) * src_bytes_;
    offsets[Stream::dst] = offset_along(dst_, index) * dst_bytes_;
    return offsets;
  }

  int src_bytes_;
  int dst_bytes_;
  std::vector<Digit> src_;
  std::vector<Digit> dst_;
  Loop linear_;
};

bool continues(const Loop& inner, const Loop& outer) {
  Offsets end{};
  advance(end, inner, inner.extent);
  return end == outer.pitches;
}

/// Appends the nests of the logical box from `begin` to `end`.
void append_box(const Problem& problem, const Dims& begin, const Dims& end, bool is_padding, std::vector<Nest>& nests) {
  std::vector<Nest> box{{.is_padding = is_padding}};
  box[0].origin[Stream::src] = problem.src.offset() * size_of(problem.src.type());
  box[0].origin[Stream::dst] = problem.dst.offset() * size_of(problem.dst.type());
  for (int axis = 0; axis < problem.dst.rank(); ++axis) {
    std::vector<Nest> along_axis;
    AxisSplitter(problem, axis, is_padding).split(begin[axis], end[axis], along_axis);
    std::vector<Nest> product;
    for (const Nest& outer : box) {
      for (const Nest& inner : along_axis) {
        Nest& nest = product.emplace_back(outer);
        advance(nest.origin, {.pitches = inner.origin}, 1);
        nest.loops.insert(nest.loops.end(), inner.loops.begin(), inner.loops.end());
      }
    }
    box = std::move(product);
  }
  for (Nest& nest : box) {
    normalize(nest);
    nests.push_back(std::move(nest));
  }
}

}  // namespace

void normalize(Nest& nest) {
  for (Loop& loop : nest.loops) {
    if (loop.pitches[Stream::dst] >= 0) continue;
    advance(nest.origin, loop, loop.extent - 1);
    for (Index& pitch : loop.pitches) pitch = -pitch;
  }
  std::ranges::sort(nest.loops, std::greater(), [](const Loop& loop) { return loop.pitches[Stream::dst]; });
  std::vector<Loop> merged;
  for (const Loop& loop : nest.loops) {
    if (!merged.empty() && continues(loop, merged.back())) {
      merged.back() = {.extent = merged.back().extent * loop.extent, .pitches = loop.pitches};
    } else {
      merged.push_back(loop);
    }
  }
  nest.loops = std::move(merged);
}

std::optional<Nest> cut_into_blocks(Nest& nest, std::size_t level, Index size) {
  const Loop whole = nest.loops[level];
  std::optional<Nest> rest;
  if (whole.extent % size != 0) {
    rest = nest;
    rest->loops[level].extent = whole.extent % size;
    advance(rest->origin, whole, whole.extent / size * size);
  }
  Loop blocks{.extent = whole.extent / size};
  advance(blocks.pitches, whole, size);
  nest.loops[level].extent = size;
  nest.loops.insert(nest.loops.begin() + static_cast<Index>(level), blocks);
  return rest;
}

std::vector<Nest> make_nests(const Problem& problem) {
  std::vector<Nest> nests;
  if (problem.dst.size_bytes() == 0) return nests;
  const Dims& dims = problem.dst.dims();
  Dims begin(dims.size());
  append_box(problem, begin, dims, false, nests);

  // Each axis takes the padding that the axes before it have left.
  Dims end = problem.dst.padded_dims();
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    begin[axis] = dims[axis];
    if (begin[axis] < end[axis]) append_box(problem, begin, end, true, nests);
    begin[axis] = 0;
    end[axis] = dims[axis];
  }
  return nests;
}

}  // namespace qkiln::reorder
