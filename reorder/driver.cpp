#include "reorder/driver.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "reorder/values.h"

namespace qkiln::reorder {
namespace {

/// Adds `factor` times each stored integer to its total. Compensation is for packing weights, which is done once, so a
/// second pass over the destination is fast enough.
template <class Element>
void add_up(const Call& call, std::uint32_t factor, std::span<const Loop> loops, Index dst, Index total) {
  if (loops.empty()) {
    Element element = 0;
    std::uint32_t sum = 0;
    std::memcpy(&element, call.dst + dst, sizeof element);
    std::memcpy(&sum, call.compensation + total, sizeof sum);
    sum += factor * static_cast<std::uint32_t>(std::int32_t{element});
    std::memcpy(call.compensation + total, &sum, sizeof sum);
    return;
  }
  const Loop& loop = loops.front();
  for (Index index = 0; index < loop.extent; ++index) {
    add_up<Element>(call, factor, loops.subspan(1), dst + index * loop.steps[Stream::dst],
                    total + index * loop.steps[Stream::compensation]);
  }
}

/// A tile is a block of a piece. With compensation, the one tile is all of them.
class Driver final : public Kernel {
 public:
  Driver(Problem problem, Plan plan, std::vector<isa::SharedCode> code)
      : problem_(std::move(problem)), plan_(std::move(plan)), code_(std::move(code)) {
    for (const Piece& piece : plan_.pieces) blocks_ += piece.blocks.count();
  }

  std::string_view name() const override {
    if (plan_.pieces.empty()) return "empty";
    return kind_of(plan_.pieces.front().spec);
  }
  Index tile_count() const override { return problem_.options.compensation ? 1 : blocks_; }

  std::unique_ptr<Prepared<ReorderValues>> make_values() const override {
    return std::make_unique<Values>(problem_, plan_.conversion);
  }

  void run(const Call& call, Range tiles) const override {
    if (problem_.options.compensation) tiles = {0, blocks_};
    for (std::size_t piece = 0; piece < plan_.pieces.size() && tiles.end > 0; ++piece) {
      run_piece(call, plan_.pieces[piece], code_[piece]->function<Arguments>(), tiles);
      const Index done = plan_.pieces[piece].blocks.count();
      tiles = {tiles.begin - done, tiles.end - done};
    }
    if (problem_.options.compensation) compensate(call);
  }

 private:
  static void run_piece(const Call& call, const Piece& piece, isa::Function<Arguments> function, Range tiles) {
    static constexpr std::int32_t zero = 0;
    Arguments arguments = call.values != nullptr ? static_cast<const Values*>(call.values)->arguments() : Arguments{};
    Offsets origin = arguments.addresses;
    origin[Stream::src] = piece.nest.is_padding ? reinterpret_cast<Index>(&zero) : reinterpret_cast<Index>(call.src);
    origin[Stream::dst] = reinterpret_cast<Index>(call.dst);
    advance(origin, {.steps = piece.nest.origin}, 1);
    arguments.plane_steps = piece.inner[0].steps;

    piece.blocks.for_each(tiles, [&](const TileGrid<4>::Tile& block) {
      const auto& [outer, planes, columns, rows] = block;
      arguments.addresses = origin;
      Index rest = outer.begin;
      for (auto loop = piece.outer.rbegin(); rest != 0; rest /= loop->extent, ++loop) {
        advance(arguments.addresses, *loop, rest % loop->extent);
      }
      advance(arguments.addresses, piece.inner[0], planes.begin);
      advance(arguments.addresses, piece.inner[1], rows.begin);
      advance(arguments.addresses, piece.inner[2], columns.begin);
      arguments.planes = planes.size();
      arguments.rows = rows.size();
      arguments.columns = columns.size();
      function(&arguments);
    });
  }

  void compensate(const Call& call) const {
    const Compensation& compensation = *problem_.options.compensation;
    std::fill_n(call.compensation, problem_.count_over(compensation.axes) * sizeof(std::int32_t), std::byte{0});
    auto* add = add_up<std::int32_t>;
    if (problem_.dst.type() == DataType::s16) add = add_up<std::int16_t>;
    if (problem_.dst.type() == DataType::s8) add = add_up<std::int8_t>;
    if (problem_.dst.type() == DataType::u8) add = add_up<std::uint8_t>;
    for (const Piece& piece : plan_.pieces) {
      const Nest& nest = piece.nest;
      if (!nest.is_padding)
        add(call, compensation.factor, nest.loops, nest.origin[Stream::dst], nest.origin[Stream::compensation]);
    }
  }

  Problem problem_;
  Plan plan_;
  std::vector<isa::SharedCode> code_;
  Index blocks_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> make_kernel(const Problem& problem, Plan plan, std::vector<isa::SharedCode> code) {
  return std::make_unique<Driver>(problem, std::move(plan), std::move(code));
}

}  // namespace qkiln::reorder
