#include "reorder/plan.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/aligned.h"
#include "base/names.h"
#include "base/pages.h"
#include "isa/emitter.h"
#include "reorder/boxes.h"
#include "reorder/crowding.h"
#include "reorder/fetching.h"
#include "reorder/joins.h"

namespace qkiln::reorder {
namespace {

/// Vectors that are converted together, and that one vector of bytes holds.
constexpr int group = 4;

Conversion plain_copy(int bytes) {
  DataType integer = DataType::s32;
  if (bytes < 4) integer = bytes == 1 ? DataType::u8 : DataType::s16;
  return {.src_type = integer, .dst_type = integer};
}

Conversion conversion_of(const Problem& problem) {
  const ReorderOptions& options = problem.options;
  if (!problem.is_scaled() && problem.src.type() == problem.dst.type()) return plain_copy(size_of(problem.src.type()));
  return {.src_type = problem.src.type(),
          .dst_type = problem.dst.type(),
          .src_scale = options.src_scales.has_value(),
          .src_zero_point = options.src_zero_points.has_value(),
          .sum = options.sum,
          .dst_scale = options.dst_scales.has_value(),
          .dst_zero_point = options.dst_zero_points.has_value(),
          .rounding = options.rounding};
}

/// Whether a tile's worth of pitches fits in an instruction's displacement.
bool is_near(const Loop& loop) {
  return std::ranges::all_of(loop.pitches, [](Index pitch) { return std::abs(pitch) < Index{1} << 24; });
}

class NestPlanner {
 public:
  NestPlanner(Nest nest, const Conversion& conversion, const isa::Target& target)
      : target_(target),
        src_bytes_(size_of(conversion.src_type)),
        dst_bytes_(size_of(conversion.dst_type)),
        planned_{.spec = {.conversion = conversion, .is_padding = nest.is_padding}, .nest = std::move(nest)} {
    planned_.outer = planned_.nest.loops;
    // Pitches end up in the spec, which must not tell equal code apart.
    for (Loop& loop : planned_.outer) {
      for (int stream = 0; stream < Stream::count; ++stream) {
        if (!conversion.reads(stream)) loop.pitches[stream] = 0;
      }
    }
  }

  NestPlan plan() && {
    const Loop dst_inner = take_innermost(planned_.outer);
    if (!plan_across(dst_inner)) plan_by_row(dst_inner);
    cut_into_boxes(planned_, target_);
    return std::move(planned_);
  }

 private:
  static bool is_pixel(const Loop& channels, const Loop& pixels, int stream) {
    return channels.extent <= group && pixels.pitches[stream] == channels.extent * channels.pitches[stream];
  }

  /// Tries the kernels that shuffle: those for images and transposes.
  bool plan_across(const Loop& dst_inner) {
    Spec& spec = planned_.spec;
    std::vector<Loop>& others = planned_.outer;
    if (dst_inner.pitches[Stream::dst] != dst_bytes_ || others.empty() || !is_near(dst_inner)) return false;
    const int lanes = target_.lanes();
    if (dst_inner.pitches[Stream::src] == src_bytes_) return false;

    const auto found =
        std::ranges::find(others, src_bytes_, [](const Loop& loop) { return loop.pitches[Stream::src]; });
    if (found == others.end() || !is_near(*found)) return false;
    const Loop src_inner = *found;
    others.erase(found);
    // A sum reads the destination row by row, so its shuffles must come first.
    if (!spec.conversion.sum && is_pixel(dst_inner, src_inner, Stream::dst)) {
      spec.dst_access = Access::interleaved;
      set_tile(dst_inner, dst_inner.extent, src_inner, lanes);
    } else if (is_pixel(src_inner, dst_inner, Stream::src)) {
      spec.src_access = Access::interleaved;
      set_tile(src_inner, src_inner.extent, dst_inner, lanes);
    } else if (!spec.conversion.sum && dst_bytes_ < 4 && dst_bytes_ <= src_bytes_) {
      spec.dst_access = Access::transposed;
      spec.copies_bytes = spec.conversion.is_copy() && dst_bytes_ == 1;
      set_tile(dst_inner, isa::segment_bytes / dst_bytes_, src_inner, spec.copies_bytes ? target_.vector_bytes : lanes);
    } else {
      spec.src_access = Access::transposed;
      set_tile(src_inner, rows_to_store(src_inner), dst_inner, lanes);
    }
    return true;
  }

  /// A tile takes segments of each column of the source: half of one if the rows that it stores would evict each other,
  /// and several only if no set gets more rows than a segment has.
  [[nodiscard]] Index rows_to_store(const Loop& rows) const {
    const Index segment = isa::segment_bytes / src_bytes_;
    const Index pitch = rows.pitches[Stream::dst];
    if (overfill_one_set(std::min(segment, rows.extent), pitch, target_)) return segment / 2;
    Index tile_rows = best_rows_to_store();
    while (tile_rows > segment && runs_in_one_set(tile_rows, pitch) > segment) tile_rows /= 2;
    return tile_rows;
  }

  /// Floats move so fast that the caches set the pace. From memory, a tall tile stores to too many streams.
  [[nodiscard]] Index best_rows_to_store() const {
    if (src_bytes_ != 4 || dst_bytes_ != 4 || comes_from_memory(planned_, target_))
      return isa::segment_bytes / src_bytes_;
    const Index bytes = count_iterations(planned_.nest.loops) * (src_bytes_ + dst_bytes_);
    const bool lives_in_l2 = target_.l1_bytes < bytes && bytes <= target_.l2_bytes;
    return lives_in_l2 ? target_.tuning.reorder.tile_rows_in_l2 : cache_line / src_bytes_;
  }

  /// Whether several rows fill a vector, and each stream has a row's elements side by side, or one for them all.
  [[nodiscard]] bool rows_share_vectors(const Loop& columns) const {
    for (int stream = 0; stream < Stream::count; ++stream) {
      const Index pitch = columns.pitches[stream];
      if (pitch != 0 && pitch != size_of(planned_.spec.conversion.type_of(stream))) return false;
    }
    return !planned_.spec.copies_bytes && target_.lanes() % columns.extent == 0;
  }

  void plan_by_row(const Loop& columns) {
    Spec& spec = planned_.spec;
    spec.copies_bytes = spec.conversion.is_copy() && columns.pitches[Stream::dst] == dst_bytes_ &&
                        (spec.is_padding || columns.pitches[Stream::src] == src_bytes_);
    const int per_vector = spec.copies_bytes ? target_.vector_bytes / dst_bytes_ : target_.lanes();
    Loop rows = take_innermost(planned_.outer);
    // Short rows fill a group together.
    Index tile_rows = is_near(rows) ? std::max<Index>(group / ceil_div(columns.extent, per_vector), 1) : 1;
    if (tile_rows > 1 && rows_share_vectors(columns)) {
      spec.rows_per_vector = static_cast<int>(per_vector / columns.extent);
      tile_rows *= spec.rows_per_vector;
    }
    if (tile_rows / rows.extent > 1 && !planned_.outer.empty() && is_near(planned_.outer.back())) {
      tile_rows /= rows.extent;
      spec.inner_rows = std::exchange(rows, take_innermost(planned_.outer));
    }
    set_tile(rows, tile_rows, columns, is_near(columns) ? group * per_vector : 1);
  }

  void set_tile(const Loop& rows, Index tile_rows, const Loop& columns, Index tile_columns) {
    const auto axis_for = [](const Loop& loop, Index tile) {
      return TileAxis{.size = loop.extent >= tile ? static_cast<int>(tile) : 0,
                      .tail = static_cast<int>(loop.extent % tile),
                      .pitches = loop.pitches};
    };
    planned_.inner[1] = rows;
    planned_.inner[2] = columns;
    planned_.spec.rows = axis_for(rows, tile_rows);
    planned_.spec.columns = axis_for(columns, tile_columns);
  }

  const isa::Target& target_;
  int src_bytes_;
  int dst_bytes_;
  NestPlan planned_;
};

/// A destination's last block may hold a few channels and then padding. If one tile holds those channels, it zeroes the
/// block first, and the padding needs no pass of its own.
void zero_blocks_in_tiles(Plan& plan, const Problem& problem) {
  // The source may be the destination, if it has blocks too.
  if (problem.dst.blocks().size() != 1 || !problem.src.blocks().empty()) return;
  const auto [axis, size] = problem.dst.blocks().front();
  const Index channels = problem.dst.dims()[axis] % size;
  const int bytes = size_of(problem.dst.type());
  if (size * bytes > 4 * cache_line) return;
  const auto holds_them = [&](const TileAxis& tile, const Loop& loop) {
    return loop.extent == channels && loop.pitches[Stream::dst] == bytes && (tile.size == 0 || tile.size == channels);
  };
  for (NestPlan& planned : plan.nests) {
    Spec& spec = planned.spec;
    const Index elements = count_iterations(planned.nest.loops);
    const bool has_all_blocks =
        elements / std::max<Index>(channels, 1) == problem.elements() / problem.dst.padded_dims()[axis];
    // A single channel has no loop, so its elements have no neighbours.
    const bool is_single = channels == 1 && std::ranges::none_of(planned.nest.loops, [&](const Loop& loop) {
                             return loop.pitches[Stream::dst] == size_of(spec.conversion.dst_type);
                           });
    const bool is_in_tiles =
        is_single || holds_them(spec.rows, planned.inner[1]) || holds_them(spec.columns, planned.inner[2]);
    if (planned.nest.is_padding || planned.buffers_boxes || spec.conversion.sum || !has_all_blocks || !is_in_tiles)
      continue;
    spec.block_bytes = static_cast<int>(size * bytes);
    std::erase_if(plan.nests, [](const NestPlan& each) { return each.nest.is_padding; });
    return;
  }
}

}  // namespace

Plan make_plan(const Problem& problem, const isa::Target& target) {
  Plan plan{.conversion = conversion_of(problem)};
  for (Nest& nest : make_nests(problem)) {
    Conversion conversion = nest.is_padding ? plain_copy(size_of(problem.dst.type())) : plan.conversion;
    if (conversion.is_copy()) conversion = plain_copy(join_elements(nest, size_of(conversion.dst_type)));
    for (Nest& each : join_short_pixels(std::move(nest), problem)) {
      plan.nests.push_back(NestPlanner(std::move(each), conversion, target).plan());
    }
  }
  zero_blocks_in_tiles(plan, problem);
  if (!plan.nests.empty() && kind_of(plan.nests.front().spec) == Kind::general) {
    plan.declined.emplace_back(
        "stream, transpose and image: they need a contiguous axis in both tensors, and pitches below 2^24 bytes");
  }
  return plan;
}

Kind kind_of(const Spec& spec) {
  if (spec.src_access == Access::interleaved || spec.dst_access == Access::interleaved) return Kind::image;
  if (spec.src_access == Access::transposed || spec.dst_access == Access::transposed) return Kind::transpose;
  const bool contiguous = spec.columns.pitches[Stream::src] == size_of(spec.conversion.src_type) &&
                          spec.columns.pitches[Stream::dst] == size_of(spec.conversion.dst_type);
  return contiguous ? Kind::stream : Kind::general;
}

std::string_view to_string(Kind kind) {
  static constexpr auto names = std::to_array<std::string_view>({"stream", "transpose", "image", "general"});
  return name_in(names, kind, "kind");
}

std::string name_of(const Spec& spec) {
  return join({"reorder_", to_string(kind_of(spec)), "_", spec.conversion.src_type, "_to_", spec.conversion.dst_type});
}

}  // namespace qkiln::reorder
