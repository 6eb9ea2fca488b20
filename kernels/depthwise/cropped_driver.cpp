#include <algorithm>
#include <span>
#include <vector>

#include "kernels/depthwise/band_driver.h"

namespace qkiln::kernels::depthwise {
namespace {

class CroppedDriver final : public BandDriver {
 public:
  CroppedDriver(Plan plan, const PackedView& weights, const isa::Target& target, isa::SharedCode code)
      : BandDriver(std::move(plan), weights, target, std::move(code)) {
    const Window& window = plan_.problem.filter.window;
    for (Index tap = 0; tap < window.taps(); ++tap) places_.emplace_back(format_, window, tap);
  }

  void run(const ConvolutionCall& call, const Share& share) const override {
    Calls calls = calls_for(call, share.panels);
    plan_.bunches.for_each(share.rows, [&](const Portion& portion) {
      for_each_region_in(plan_.regions, portion, [&](const Region& region, Range pixels) {
        run_region(call, calls, region, portion.images, pixels);
      });
    });
  }

 private:
  void run_region(const ConvolutionCall& call, Calls& calls, const Region& region, Range images, Range pixels) const {
    // Each band passes over a streak, and the next may need the same cache lines.
    constexpr Index longest_streak = 128;
    const std::span<ListedCell> in_image = list_cells(call, calls, region);
    const Index pitch = plan_.problem.src_pitch;
    for (Index last_src = 0; pixels.size() > 0;) {
      const Streak streak =
          region.streak_at(plan_.problem, images, {pixels.begin, std::min(pixels.end, pixels.begin + longest_streak)});
      for (ListedCell& cell : in_image) {
        for (ListedCell::Pixel& pixel : cell.pixels) {
          if (pixel.pitch == 0) continue;
          pixel = {pixel.first + (streak.src - last_src) * pitch, std::max<Index>(streak.src_step, 1) * pitch};
        }
      }
      multiply(calls, call, {streak.count, streak.dst, streak.dst_step});
      last_src = streak.src;
      pixels.begin += streak.count;
    }
  }

  /// Lists them as for a streak at the source's start, and returns those that have a pixel inside the image.
  std::span<ListedCell> list_cells(const ConvolutionCall& call, Calls& calls, const Region& region) const {
    const std::span cells(array_at<ListedCell>(call.scratch), format_.cell_count());
    for (const TapPlace& place : places_) cells[place.cell].weight_index = place.weight_index;
    for (ListedCell& cell : cells) cell.pixels.fill({.first = reinterpret_cast<Entry>(OutputValues::padding(call))});
    region.for_each_tap(plan_.problem.filter.window, [&](Index tap, Index pixel) {
      const Index pitch = plan_.problem.src_pitch;
      cells[places_[tap].cell].pixels[places_[tap].pixel] = {reinterpret_cast<Entry>(call.src) + pixel * pitch, pitch};
    });
    const std::span<ListedCell> in_image = std::ranges::partition(cells, [](const ListedCell& cell) {
      return std::ranges::all_of(cell.pixels, [](const ListedCell::Pixel& pixel) { return pixel.pitch == 0; });
    });
    for (MultiplyArguments& arguments : calls) {
      arguments.cells = cells.data();
      arguments.image_cells = std::ssize(in_image);
      arguments.padding_cells = std::ssize(cells) - arguments.image_cells;
    }
    return in_image;
  }

  std::vector<TapPlace> places_;
};

}  // namespace

std::unique_ptr<ConvolutionKernel> make_cropped_kernel(Plan plan, const PackedView& weights, const isa::Target& target,
                                                       isa::SharedCode code) {
  return std::make_unique<CroppedDriver>(std::move(plan), weights, target, std::move(code));
}

}  // namespace qkiln::kernels::depthwise
