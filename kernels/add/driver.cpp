#include "kernels/add/driver.h"

#include <algorithm>
#include <utility>

namespace qkiln::kernels::add {
namespace {

AddProblem with_longest_rows(AddProblem problem) {
  if (std::max({problem.a_pixel_stride, problem.b_pixel_stride, problem.dst_pixel_stride}) == problem.channels) {
    problem.channels *= std::exchange(problem.pixels, 1);
  }
  return problem;
}

/// A tile is some rows, or part of a long one.
class Driver final : public AddKernel {
 public:
  Driver(const AddProblem& problem, isa::SharedCode code)
      : problem_(with_longest_rows(problem)),
        code_(std::move(code)),
        grid_({problem_.pixels, problem_.channels},
              {std::max<Index>(tile_elements / problem_.channels, 1), tile_elements}) {}

  std::string_view name() const override { return "add"; }
  Index tile_count() const override { return grid_.count(); }

  void run(const AddCall& call, Range tiles) const override {
    grid_.for_each(tiles, [&](const TileGrid<2>::Tile& tile) {
      const auto& [rows, columns] = tile;
      Arguments arguments{.call = call,
                          .rows = rows.size(),
                          .length = columns.size(),
                          .a_gap = problem_.a_pixel_stride - columns.size(),
                          .b_gap = problem_.b_pixel_stride - columns.size(),
                          .dst_gap = problem_.dst_pixel_stride - columns.size()};
      arguments.call.a += rows.begin * problem_.a_pixel_stride + columns.begin;
      arguments.call.b += rows.begin * problem_.b_pixel_stride + columns.begin;
      arguments.call.dst += rows.begin * problem_.dst_pixel_stride + columns.begin;
      code_->function<Arguments>()(&arguments);
    });
  }

 private:
  static constexpr Index tile_elements = 4096;

  AddProblem problem_;
  isa::SharedCode code_;
  TileGrid<2> grid_;
};

}  // namespace

std::unique_ptr<AddKernel> make_kernel(const AddProblem& problem, isa::SharedCode code) {
  return std::make_unique<Driver>(problem, std::move(code));
}

}  // namespace qkiln::kernels::add
