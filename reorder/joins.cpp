#include "reorder/joins.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/data_type.h"

namespace qkiln::reorder {
namespace {

bool has_short_pixels(const Nest& nest, const Problem& problem) {
  if (nest.is_padding || nest.loops.size() < 2) return false;
  const Loop& channels = nest.loops.back();
  const Loop& pixels = nest.loops[nest.loops.size() - 2];
  const auto is_dense = [&](int stream, const MemoryDesc& desc) {
    return channels.pitches[stream] == size_of(desc.type()) &&
           pixels.pitches[stream] == channels.extent * channels.pitches[stream];
  };
  const auto repeats = [&](int stream, std::optional<Axes> axes) {
    return pixels.pitches[stream] == 0 &&
           (channels.pitches[stream] == 0 ||
            (channels.pitches[stream] == sizeof(float) && problem.count_over(axes) == channels.extent));
  };
  const ReorderOptions& options = problem.options;
  return copies_of_list(channels.extent) > 1 && is_dense(Stream::src, problem.src) &&
         is_dense(Stream::dst, problem.dst) && repeats(Stream::src_scale, options.src_scales) &&
         repeats(Stream::src_zero_point, options.src_zero_points) && repeats(Stream::dst_scale, options.dst_scales) &&
         repeats(Stream::dst_zero_point, options.dst_zero_points);
}

}  // namespace

std::vector<Nest> join_short_pixels(Nest nest, const Problem& problem) {
  if (!has_short_pixels(nest, problem)) return {std::move(nest)};
  const std::size_t level = nest.loops.size() - 2;
  const Index copies = copies_of_list(nest.loops.back().extent);
  std::optional<Nest> rest;
  if (nest.loops[level].extent > copies) rest = cut_into_blocks(nest, level, copies);
  std::vector<Nest> nests{std::move(nest)};
  if (rest) nests.push_back(std::move(*rest));
  for (Nest& each : nests) {
    const auto pixels = each.loops.end() - 2;
    each.loops.back().extent *= pixels->extent;
    each.loops.erase(pixels);
  }
  return nests;
}

int join_elements(Nest& nest, int bytes) {
  if (nest.loops.empty()) return bytes;
  const Loop& inner = nest.loops.back();
  const Index joined = inner.extent * bytes;
  const auto has_neighbours = [&](int stream) {
    return inner.pitches[stream] == bytes &&
           std::ranges::any_of(nest.loops, [&](const Loop& loop) { return loop.pitches[stream] == joined; });
  };
  if ((joined != 2 && joined != 4) || !has_neighbours(Stream::src) || !has_neighbours(Stream::dst)) return bytes;
  nest.loops.pop_back();
  return static_cast<int>(joined);
}

}  // namespace qkiln::reorder
