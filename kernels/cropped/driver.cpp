#include "kernels/cropped/driver.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "kernels/product/passes.h"

namespace qkiln::kernels::cropped {
namespace {

/// Numbers of entries in the scratch's three lists.
struct Place {
  Index pixel = 0;
  Index run = 0;
  Index staged_pixel = 0;
};

struct Piece {
  const Region* region = nullptr;
  Range pixels{};
  Place first{};
};

class Box {
 public:
  [[nodiscard]] std::span<const Piece> pieces() const { return std::span(pieces_).first(count_); }
  [[nodiscard]] Index staged_pixels() const { return end_.staged_pixel; }

  /// Adds some of these pixels as a piece, and returns their number. An empty box has room for a tile.
  Index take(const Plan& plan, const Region& region, Range pixels) {
    const Index taps = region.taps();
    const Index room =
        std::min(plan.box_pixels - end_.pixel, (plan.box_staged_pixels - end_.staged_pixel) / std::max<Index>(taps, 1));
    Index taken = pixels.size() <= room ? pixels.size() : room - room % plan.tile_pixels;
    // A tile of one or two pixels waits for its own sums, so the last piece takes some of the tile before it.
    const Index over = taken % plan.tile_pixels;
    if (taken > plan.tile_pixels && over > 0 && over + 1 < plan.least_tile_pixels) taken -= plan.least_tile_pixels;
    if (taken == 0 || count_ == pieces_.size()) return 0;
    pieces_[count_++] = {&region, {pixels.begin, pixels.begin + taken}, end_};
    end_ = {end_.pixel + taken, end_.run + taps, end_.staged_pixel + taken * taps};
    return taken;
  }

 private:
  std::array<Piece, most_box_pieces> pieces_{};
  std::size_t count_ = 0;
  Place end_;
};

class Driver final : public ConvolutionKernel {
 public:
  Driver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
      : ConvolutionKernel(target.name, kind_of(plan.spec), plan.work),
        plan_(std::move(plan)),
        filter_(plan_.problem.filter),
        format_(plan_.spec.panels.format),
        weights_(weights),
        target_(target),
        code_(std::move(code)),
        passes_(filter_, format_, target, weights, plan_.panels_per_pass) {}

  Index scratch_bytes() const override { return plan_.scratch_bytes; }

  std::unique_ptr<Prepared<QuantizationValues>> make_values() const override {
    return std::make_unique<OutputValues>(plan_.problem, target_, weights_.sums, filter_.group_outputs);
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    Box box;
    const auto is_before = [&](const Region& region) { return region.work_rows.end <= share.rows.begin; };
    for (auto region = std::ranges::partition_point(plan_.regions, is_before);
         region != plan_.regions.end() && region->work_rows.begin < share.rows.end; ++region) {
      const auto pixel_at = [&](Index row) {
        const Index within = std::clamp(row, region->work_rows.begin, region->work_rows.end) - region->work_rows.begin;
        return std::min(within * region->row_pixels, region->pixels());
      };
      for (Range left{pixel_at(share.rows.begin), pixel_at(share.rows.end)}; left.size() > 0;) {
        const Index taken = box.take(plan_, *region, left);
        left.begin += taken;
        if (taken == 0) run_box(call, std::exchange(box, {}), share.panels);
      }
    }
    run_box(call, box, share.panels);
  }

 private:
  void run_box(const ConvolutionCall& call, const Box& box, Range all_panels) const {
    Index fetching_steps = 0;
    for (const Piece& piece : box.pieces()) {
      list_pixels(call, piece);
      fetching_steps += fetching_steps_of(piece);
    }
    product::MultiplyArguments arguments{.src = call.scratch, .src_zero_point = OutputValues::src_zero_point(call)};
    for_each_stretch(all_panels, plan_.group_panels, [&](Index group, Range panels) {
      for (const Piece& piece : box.pieces()) stage(call, piece, group);
      if (box.staged_pixels() > 0 && format_.arithmetic == product::Arithmetic::mirrored) {
        code_->call(Spec::mirror, {.src = call.scratch,
                                   .dst = call.scratch + format_.mirror_offset(target_),
                                   .inner = {box.staged_pixels(), pitch(), pitch()}});
      }
      passes_.for_each(call, group, panels, arguments, [&](Index channel, bool is_tail) {
        arguments.channel_offset = channel * size_of(plan_.problem.output.type);
        if (fetching_steps > 0) passes_.aim_ahead(arguments, plan_.panel_bytes, fetching_steps);
        for (const Piece& piece : box.pieces()) {
          arguments.pixels = piece.pixels.size();
          arguments.outputs = pixels_of(call, piece);
          arguments.chosen_runs = runs_of(call, piece);
          arguments.run_count = piece.region->taps();
          code_->call(is_tail ? Spec::multiply_tail : Spec::multiply_panels, arguments);
          if (fetching_steps > 0) passes_.move_aim(arguments, fetching_steps_of(piece));
        }
      });
    });
  }

  /// For each panel. Low tiles fetch nothing.
  [[nodiscard]] Index fetching_steps_of(const Piece& piece) const {
    if (!plan_.spec.panels.fetches_ahead) return 0;
    const Index pixels = piece.pixels.size();
    const Index tiles = pixels / plan_.tile_pixels + (pixels % plan_.tile_pixels >= plan_.least_tile_pixels ? 1 : 0);
    return tiles * piece.region->taps() * format_.steps_per_run();
  }

  [[nodiscard]] Index pitch() const { return plan_.spec.panels.pixel_pitch; }
  [[nodiscard]] product::ListedPixel* pixels_of(const ConvolutionCall& call, const Piece& piece) const {
    return array_at<product::ListedPixel>(call.scratch, plan_.pixels_offset) + piece.first.pixel;
  }
  [[nodiscard]] product::ChosenRun* runs_of(const ConvolutionCall& call, const Piece& piece) const {
    return array_at<product::ChosenRun>(call.scratch, plan_.runs_offset) + piece.first.run;
  }

  /// Each `src` is that of the first tap inside the image, if there is one.
  void list_pixels(const ConvolutionCall& call, const Piece& piece) const {
    const ConvolutionProblem& problem = plan_.problem;
    product::ListedPixel* next = pixels_of(call, piece);
    for (Range pixels = piece.pixels; pixels.size() > 0;) {
      const Streak streak = piece.region->streak_at(problem, pixels);
      for (Index step = 0; step < streak.count; ++step) {
        const Index output = streak.dst + step * streak.dst_step;
        *next++ = {.src = call.src + (streak.src + step * streak.src_step) * problem.src_pitch,
                   .dst = call.dst + output * problem.dst_pitch,
                   .residual = call.residual + output * problem.residual_pitch};
      }
      pixels.begin += streak.count;
    }
  }

  /// Fills a sheet and lists a run for each of the region's taps.
  void stage(const ConvolutionCall& call, const Piece& piece, Index group) const {
    product::GatherArguments gather{
        .pixels = pixels_of(call, piece), .count = piece.pixels.size(), .dst_pitch = pitch()};
    product::ChosenRun* next = runs_of(call, piece);
    Index sheet = piece.first.staged_pixel * pitch();
    piece.region->for_each_tap(filter_.window, [&](Index tap, Index pixel) {
      *next++ = {.src_offset = sheet, .panel_offset = (1 + tap) * Index{sizeof(Index)}};
      gather.offset = pixel * plan_.problem.src_pitch + group * filter_.group_inputs;
      gather.dst = call.scratch + sheet;
      code_->call(Spec::gather, gather);
      sheet += gather.count * pitch();
    });
  }

  Plan plan_;
  const Filter& filter_;
  const product::Format& format_;
  PackedView weights_;
  const isa::Target& target_;
  isa::SharedCode code_;
  product::Passes passes_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                               isa::SharedCode code) {
  return std::make_unique<Driver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::cropped
