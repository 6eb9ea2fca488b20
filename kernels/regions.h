#pragma once

// Cuts an output by which taps lie inside the image, for the kernels that multiply no others and for their costs.
//
// | Term    | Meaning |
// |---------|---------|
// | stretch | Neighbouring outputs along one axis that have the same taps inside the image |
// | bunch   | Neighbouring images whose source stays in L2, or all if the tensors stay in L3 |
// | region  | A stretch of each axis, in all images of a bunch |
// | streak  | Outputs of a region that lie at a constant pitch: along one of its axes, or from image to image |
//
// Three taps with a dilation of 3, and as much padding, make three stretches of five pixels:
//
//     output      0   1 | 2 | 3   4
//     tap 0       .   . | . | x0  x1
//     tap 1       x0  x1| x2| x3  x4
//     tap 2       x3  x4| . | .   .

#include <array>
#include <vector>

#include "base/function_ref.h"
#include "isa/target.h"
#include "kernels/convolution.h"

namespace qkiln::kernels {

/// Keeps the number of regions small.
inline constexpr Index most_cropped_taps = 1024;

struct Stretch {
  Range outputs{};
  Range taps{};
};

/// In pixels of the source and the destination. The source is that of the first tap inside the image, if there is one.
struct Streak {
  Index count = 0;
  Index src = 0;
  Index src_step = 0;
  Index dst = 0;
  Index dst_step = 0;
};

struct Region {
  std::array<Stretch, 3> stretches{};
  int streak_axis = 3;  ///< Of its extents.

  [[nodiscard]] std::array<Index, 4> extents_in(Index images) const {
    return {images, stretches[0].outputs.size(), stretches[1].outputs.size(), stretches[2].outputs.size()};
  }
  [[nodiscard]] Index pixels_in(Index images) const {
    return images * stretches[0].outputs.size() * stretches[1].outputs.size() * stretches[2].outputs.size();
  }
  /// Those inside the image.
  [[nodiscard]] Index taps() const {
    return stretches[0].taps.size() * stretches[1].taps.size() * stretches[2].taps.size();
  }
  /// Calls `body(tap, pixels from the first)` for each tap inside the image.
  void for_each_tap(const Window& window, const auto& body) const {
    const auto& [planes, rows, columns] = stretches;
    for (Index z = 0; z < planes.taps.size(); ++z) {
      for (Index y = 0; y < rows.taps.size(); ++y) {
        const Index filter_row = (planes.taps.begin + z) * window[1].kernel + rows.taps.begin + y;
        const Index image_row = z * window[0].dilation * window[1].input + y * window[1].dilation;
        for (Index x = 0; x < columns.taps.size(); ++x) {
          body(filter_row * window[2].kernel + columns.taps.begin + x,
               image_row * window[2].input + x * window[2].dilation);
        }
      }
    }
  }
  /// The longest streak that starts at the first of these pixels, which are numbered streak by streak.
  [[nodiscard]] Streak streak_at(const ConvolutionProblem& problem, Range images, Range numbers) const;
};

/// Along each axis there are at most twice as many as it has taps, plus one.
void for_each_region(const Window& window, Index images, FunctionRef<void(const Region&)> body);
[[nodiscard]] std::vector<Region> regions_of(const Window& window, Index images);

/// Some outputs of one bunch, whose pixels are numbered region by region.
struct Portion {
  Range images{};  ///< All of the bunch's.
  Range pixels{};
};

/// Each region of a whole batch would read it from memory again. So the pixels are numbered bunch by bunch.
class Bunches {
 public:
  Bunches() = default;
  Bunches(const ConvolutionProblem& problem, const isa::Target& target);

  /// These two are for each bunch but the last, which may be smaller.
  [[nodiscard]] Index images() const { return images_; }
  [[nodiscard]] Index pixels() const { return pixels_; }

  /// Calls `body(portion)` for each bunch that has some of these pixels.
  void for_each(Range numbers, const auto& body) const {
    for_each_stretch(numbers, pixels_, [&](Index bunch, Range own) {
      body(Portion{.images = {bunch * images_, std::min((bunch + 1) * images_, batch_)}, .pixels = own});
    });
  }

 private:
  Index batch_ = 1;
  Index images_ = 1;
  Index pixels_ = 1;
};

/// Calls `body(region, pixels)` for each region that has some of the portion, with the pixels counted from its first.
void for_each_region_in(const auto& regions, const Portion& portion, const auto& body) {
  Range numbers = portion.pixels;
  for (const auto& region : regions) {
    if (numbers.end <= 0) return;
    const Index all = region.pixels_in(portion.images.size());
    if (numbers.begin < all) body(region, Range{std::max<Index>(numbers.begin, 0), std::min(numbers.end, all)});
    numbers = {numbers.begin - all, numbers.end - all};
  }
}

/// Sums over the regions of an image.
struct Census {
  explicit Census(const Window& window);

  double regions = 1;
  double distinct_taps = 1;  ///< That lie inside the image at some output.
  double products = 1;       ///< Of an output pixel and a tap.
  double share_inside = 1;   ///< Those products, over all that the window has.
};

}  // namespace qkiln::kernels
