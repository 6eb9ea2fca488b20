// With three taps and a stride of 1, three outputs are under way, and the loop has a turn for each set of registers:
//
//     column      0   1   | 2       | 3       | 4       | 5
//     set 0       w0  w1  | w2 done | w0      | w1      | w2 done
//     set 1           w0  | w1      | w2 done | w0      | w1
//     set 2               | w0      | w1      | w2 done | w0
//                 opening   turn 0    turn 1    turn 2    turn 0
//
// A loop of one turn moves the sums down by a set instead, which only a small filter notices. There are two loops. The
// first is for lines with no row in the padding, and tests no bits. The second has one turn, and takes what is left.
//
// A row that pairs with itself needs a cell only at every other column, if odd outputs take the weights of shift 1. A
// turn then has two columns and two outputs, for which there is one more set.
//
// With a stride, each pixel serves few products, and it matters that a band uses only part of its cache line. The line
// may be gone when the next band comes. So where a column meets two outputs at most, two bands take turns at each
// output. Each keeps a set for the output that is under way, and they share a third for the one that begins.

#include <algorithm>
#include <vector>

#include "isa/invariants.h"
#include "kernels/depthwise/outlet.h"
#include "kernels/depthwise/rolled_cells.h"
#include "kernels/depthwise/sum_sets.h"
#include "kernels/depthwise/walker.h"

namespace qkiln::kernels::depthwise {
namespace {

using isa::Scalar;
using Arguments = MultiplyArguments;

class RollingGenerator {
 public:
  /// For the vectors of one pass, or all.
  RollingGenerator(const Band& first, const RolledSweeps& sweeps, int bands, int first_vector, int vectors)
      : band_(first),
        emit_(first.emit),
        spec_(first.spec),
        format_(spec_.format),
        bands_(bands),
        first_vector_(first_vector),
        end_vector_(first_vector + vectors),
        walker_(first),
        outlet_(first, spec_.pass_vectors > 0 ? std::optional(first_vector) : std::nullopt),
        sweeps_(sweeps),
        sets_(bands, ceil_div(halo_, spec_.stride), turn_outputs_,
              [&] { return spec_.pass_vectors > 0 ? Tile(emit_, 1, vectors * emit_.lanes()) : band_.sums(1); }) {}

  void emit_line() {
    isa::Invariants invariants(emit_, spare_registers());
    band_.hold_sign_bits(invariants);
    if (bands_ == 1) hold_values(invariants);
    band_.for_each_of(bands_, [&](int band) { emit_columns(band, {0, halo_}, {.opens = true}); });
    // After an output for each set, they all have their first names again.
    const Index turns = sets_.count() / turn_outputs_;
    const bool renames = bands_ == 1 && turns * format_.steps() <= emit_.target().tuning.depthwise.most_unrolled_steps;
    const int round = renames ? sets_.count() : turn_outputs_;
    emit_.if_none(walker_.state(), spec_.walk.row_bits(), [&] {
      emit_.consume(walker_.state(), round * Walk::one_output, [&] {
        for (int done = 0; done < round; done += turn_outputs_) {
          emit_turn({.has_all_rows = true}, renames ? Sets::renamed : Sets::moved, done == 0 ? round : 0);
        }
      });
    });
    emit_.consume(walker_.state(), turn_outputs_ * Walk::one_output,
                  [&] { emit_turn({}, Sets::moved, turn_outputs_); });
    const int closing = spec_.walk.closing_outputs;
    for (int left = closing; left > 0; left -= turn_outputs_) {
      emit_turn({.outputs_left = left}, Sets::renamed, left == closing ? closing : 0);
    }
  }

 private:
  struct Tools {
    const isa::DotProduct& dot;
    const CellMaker& maker;
    Scalar pointer;
  };

  enum class Sets { renamed, moved };

  [[nodiscard]] isa::Invariants::Spare spare_registers() const {
    const isa::Target& target = emit_.target();
    const int for_cells = format_.cell_pixels() + 1 + isa::DotProduct::registers(target, format_.operands);
    // A pixel, and the places within it.
    return {.vectors = std::max(outlet_.spare_vectors(), for_cells),
            .scalars = 1 + (format_.lists_sources() ? format_.sources_per_vector(target) : 0)};
  }

  void hold_values(isa::Invariants& invariants) const {
    outlet_.hold_values(invariants);
    for (const auto& [sweep, first_row, first_index] : sweeps_.all()) {
      for (Index step = 0; step < sweep->steps; ++step) {
        for (int shift = 0; shift < spec_.walk.shifts_of(*sweep); ++shift) {
          for (int v = first_vector_; v < end_vector_; ++v) {
            invariants.hold_vector(weights_at(first_index + format_.weight_index(*sweep, step, shift), v));
          }
        }
      }
    }
  }

  /// Looking ahead loads scalars, so one turn does it for several: for `looked_for` outputs.
  void emit_turn(const LinePlace& place, Sets handling, int looked_for) {
    const Index outputs = std::min<Index>(turn_outputs_, place.outputs_left);
    const Index columns = outputs * spec_.stride;
    band_.for_each_of(bands_, [&](int band) {
      sets_.begin_turn(band);
      emit_columns(band, {halo_, halo_ + columns}, place);
      if (band == 0) fetch_ahead(columns, looked_for);
      for (Index output = 0; output < outputs; ++output) {
        outlet_.put(sets_.of(band, output), band);
        if (band + 1 == bands_) outlet_.advance();
      }
      handling == Sets::moved ? sets_.end_turn_moving(emit_, band) : sets_.end_turn_renaming(band);
    });
    walker_.renumber(columns);
  }

  /// Asks for what the next line will read at so many columns that come next, and looks ahead for so many outputs.
  void fetch_ahead(Index columns, int outputs) const {
    if (first_vector_ > 0 || spec_.rows_ahead[0] == 0) {
      look_ahead(outputs);
      return;
    }
    // One branch skips both.
    emit_.if_any(walker_.state(), Walk::fetch_bit | Walk::lookahead_bit, [&] {
      look_ahead(outputs);
      const auto pointer = emit_.scalar();
      for (const int row : spec_.rows_ahead) {
        for (Index column = 0; row > 0 && column < columns; ++column) {
          band_.fetch(at(walker_.point(pointer, row, halo_ + columns + column)));
        }
      }
    });
  }

  void look_ahead(int outputs) const {
    if (outputs == 0) return;
    const int channels = std::min(end_vector_ * emit_.lanes(), spec_.band.channels) - first_vector_ * emit_.lanes();
    emit_.if_any(walker_.state(), Walk::lookahead_bit, [&] {
      const std::array borrowed{walker_.state(), walker_.padding()};
      emit_.preserving(borrowed, [&] {
        emit_.load(borrowed[0], emit_.argument(&Arguments::lookahead));
        emit_lookahead(emit_, borrowed[0], borrowed[1], band_.has_residual(), outputs * bands_ * channels);
      });
    });
  }

  /// It leaves the walker at their end.
  void emit_columns(int band, Range columns, const LinePlace& place) {
    const isa::DotProduct dot(emit_, format_.operands);
    const auto pointer = emit_.scalar();
    const std::vector<RolledCell> cells = cells_at(spec_, sweeps_, columns, place);
    for (int first_vector = first_vector_; first_vector < end_vector_;) {
      const CellMaker maker(emit_, format_, spec_.band, {first_vector, end_vector_}, band_.weights, std::nullopt);
      for (const RolledCell& cell : cells) emit_cell({dot, maker, pointer}, cell, band, place);
      first_vector += maker.vectors();
    }
    emit_constant_cells(dot, pointer, cells, band, place);
    walker_.move_to(columns.end);
  }

  /// A constant one only begins its sums.
  void emit_cell(const Tools& tools, const RolledCell& cell, int band, const LinePlace& place) {
    const isa::DotProduct& dot = tools.dot;
    const auto begin_sums = [&] {
      const int first = tools.maker.first_vector();
      for (const RolledCell::Use& use : cell.uses) {
        if (!use.starts_sums) continue;
        for (int v = first; v < first + tools.maker.vectors(); ++v) dot.begin(sum_of(band, use, v), start_of(band, v));
      }
    };
    if (cell.is_constant) {
      begin_sums();
      return;
    }
    const auto feed = [&](isa::VectorSpan cells, int channel_step, int v, bool is_last) {
      for (const RolledCell::Use& use : cell.uses) {
        const isa::Vector sum = sum_of(band, use, v);
        const isa::Address weights = weights_at(use.weight_index + channel_step, v);
        const bool last_use = is_last && &use == &cell.uses.back();
        const bool starts = use.starts_sums && channel_step == 0;
        starts ? dot.start(sum, start_of(band, v), cells[0], weights, last_use)
               : dot.accumulate(sum, cells[0], weights, last_use);
      }
    };
    const auto multiply = [&] { make_cells(tools, cell, band, place, feed); };
    walker_.move_to(cell.columns.begin);
    if (!may_skip(place)) {
      multiply();
      return;
    }
    const Scalar inside = walker_.rows_inside(tools.pointer);
    if (cell.uses.front().starts_sums) emit_.if_none(inside, cell.sweep.row_bits(), begin_sums);
    emit_.if_any(inside, cell.sweep.row_bits(), multiply);
  }

  /// They come last and together, so that one branch skips them all.
  void emit_constant_cells(const isa::DotProduct& dot, Scalar spare, std::span<const RolledCell> cells, int band,
                           const LinePlace& place) const {
    if (std::ranges::none_of(cells, &RolledCell::is_constant)) return;
    emit_.if_any(walker_.state(), spec_.walk.margin_bits(), [&] {
      const auto padding = emit_.vector();
      emit_.move(padding, isa::Broadcast{emit_.argument(&Arguments::padding_cell)});
      for (const RolledCell& cell : cells) {
        if (!cell.is_constant) continue;
        const auto multiply = [&] { multiply_constant(dot, padding, cell, band); };
        may_skip(place) ? emit_.if_any(walker_.rows_inside(spare), cell.sweep.row_bits(), multiply) : multiply();
      }
    });
  }

  void multiply_constant(const isa::DotProduct& dot, isa::Vector padding, const RolledCell& cell, int band) const {
    for (int step = 0; step < format_.channel_steps(); ++step) {
      for (int v = first_vector_; v < end_vector_; ++v) {
        for (const RolledCell::Use& use : cell.uses) {
          dot.accumulate(sum_of(band, use, v), padding, weights_at(use.weight_index + step, v), false);
        }
      }
    }
  }

  [[nodiscard]] isa::Vector sum_of(int band, const RolledCell::Use& use, int vector) const {
    return sets_.of(band, use.output)(0, vector - first_vector_);
  }

  [[nodiscard]] std::optional<isa::Address> start_of(int band, int vector) const {
    return starts_late(band_) ? std::nullopt : std::optional(sweeps_.start(band, vector));
  }

  [[nodiscard]] bool may_skip(const LinePlace& place) const { return !place.has_all_rows && sweeps_.are_skipped(); }

  void make_cells(const Tools& tools, const RolledCell& cell, int band, const LinePlace& place,
                  CellMaker::Take take) const {
    const Sweep& sweep = *cell.sweep.shape;
    // A single row that was not skipped lies inside.
    const bool has_all_rows = place.has_all_rows || (sweep.rows == 1 && may_skip(place));
    const PixelAt pixel_at = [&](int pixel) {
      const Index column = cell.columns.begin + pixel % sweep.columns;
      if (place.is_padding(spec_, column)) return at(walker_.padding());
      const Index row = cell.sweep.first_row + pixel / sweep.columns;
      const std::uint32_t bits = (has_all_rows ? 0 : 1U << row) | place.margin_bit(spec_, column);
      return walker_.address(tools.pointer, row, column, bits) + band * spec_.band.channels;
    };
    tools.maker.make(std::array{Column{pixel_at, static_cast<int>(sweep.rows * cell.columns.size())}}, take);
  }

  [[nodiscard]] isa::Address weights_at(Index index, int vector) const {
    return at(band_.weights, band_.offset_of(index, vector));
  }

  const Band& band_;
  isa::Emitter& emit_;
  const MultiplySpec& spec_;
  const Format& format_;
  int bands_;
  int first_vector_;
  int end_vector_;
  Index halo_ = format_.taps - spec_.stride;
  int turn_outputs_ = spec_.walk.turn_outputs;
  Walker walker_;
  Outlet outlet_;
  const RolledSweeps& sweeps_;
  SumSets sets_;
};

}  // namespace

void emit_rolling(const Band& first, int bands) {
  const RolledSweeps sweeps(first, bands);
  const int each = first.spec.pass_vectors > 0 ? first.spec.pass_vectors : first.vectors();
  for (int vector = 0; vector < first.vectors(); vector += each) {
    RollingGenerator(first, sweeps, bands, vector, std::min(each, first.vectors() - vector)).emit_line();
  }
  if (first.spec.pass_vectors > 0) finish_parked(first, sweeps);
}

}  // namespace qkiln::kernels::depthwise
