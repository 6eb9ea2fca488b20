// With three taps and a stride of 1, three outputs are under way, and the loop has a turn for each set of registers:
//
//     column      0   1   | 2       | 3       | 4       | 5
//     set 0       w0  w1  | w2 done | w0      | w1      | w2 done
//     set 1           w0  | w1      | w2 done | w0      | w1
//     set 2               | w0      | w1      | w2 done | w0
//                 start     turn 0    turn 1    turn 2    turn 0
//
// With a stride, each pixel serves few products, and it matters that a band uses only part of its cache line. The line
// may be gone when the next band comes. So where a column meets two outputs at most, two bands take turns at each
// output. Each keeps a set for the output that is under way, and they share a third for the one that begins.

#include <algorithm>
#include <vector>

#include "isa/invariants.h"
#include "kernels/depthwise/band.h"

namespace qkiln::kernels::depthwise {
namespace {

using isa::Scalar;
using Arguments = MultiplyArguments;

class RollingGenerator {
 public:
  explicit RollingGenerator(const Band& band)
      : band_(band),
        emit_(band.emit),
        spec_(band.spec),
        format_(spec_.format),
        entries_(emit_.scalar(&Arguments::table)),
        dst_(emit_.scalar(band.dst)),
        residual_(band.has_residual() ? emit_.scalar(band.residual) : emit_.scalar()) {
    Index row = 0;
    Index index = format_.first_sweep_index();
    for (const Sweep& sweep : format_.sweeps) {
      for (Index number = 0; number < sweep.count; ++number, row += sweep.rows, index += format_.sweep_size(sweep)) {
        sweeps_.push_back({&sweep, row, index});
      }
    }
  }

  void emit_line() {
    const auto turns = static_cast<int>(ceil_div(format_.taps, spec_.stride));
    const std::vector<Tile> sets = make_sets(turns);
    const SetOf set_of = [&](Index output) -> const Tile& { return sets[output % turns]; };
    isa::Invariants invariants(emit_, spare_registers());
    hold_values(invariants);
    emit_columns({0, halo_}, set_of);
    emit_.repeat_in_turns(emit_.argument(&Arguments::pixels), turns, [&](int turn) {
      const Index first = halo_ + turn * spec_.stride;
      emit_columns({first, first + spec_.stride}, set_of);
      band_.fetch_ahead(at(entries_, first * entry_bytes), spec_.stride);
      band_.finish(sets[turn], dst_, residual_);
      if (turn + 1 == turns) emit_.add(entries_, turns * spec_.stride * entry_bytes);
    });
  }

  void emit_line_of_two_bands() {
    const std::vector<Tile> sets = make_sets(3);
    const Tile& begun = sets.back();
    const auto for_each_band = [&](Range columns, const std::function<void(int band)>& then) {
      for (const int band : {0, 1}) {
        emit_columns(columns, [&](Index output) -> const Tile& { return output == 0 ? sets[band] : begun; });
        then(band);
        band_.move_by(band == 0 ? 1 : -1);
      }
    };
    for_each_band({0, halo_}, [](int /*band*/) {});
    emit_.repeat(emit_.argument(&Arguments::pixels), [&] {
      for_each_band({halo_, format_.taps}, [&](int band) {
        if (band == 0) band_.fetch_ahead(at(entries_, halo_ * entry_bytes), spec_.stride);
        const Index channel = band * spec_.band.channels;
        band_.stage.finish(
            sets[band], [&](int /*pixel*/) { return at(dst_, channel * size_of(spec_.output.type)); },
            [&](int /*pixel*/) { return at(residual_, channel); });
        for (int v = 0; v < band_.vectors(); ++v) emit_.move(sets[band](0, v), begun(0, v));
      });
      emit_.add(entries_, spec_.stride * entry_bytes);
      emit_.add(dst_, emit_.argument(&Arguments::dst_pitch));
      if (band_.has_residual()) emit_.add(residual_, emit_.argument(&Arguments::residual_pitch));
    });
  }

 private:
  struct PlacedSweep {
    const Sweep* shape;
    Index first_row;
    Index first_index;
  };

  /// The registers of an output, counted from the one that starts at column 0.
  using SetOf = std::function<const Tile&(Index output)>;

  [[nodiscard]] std::vector<Tile> make_sets(int count) const {
    std::vector<Tile> sets;
    while (std::ssize(sets) < count) sets.push_back(band_.sums(1));
    return sets;
  }

  [[nodiscard]] isa::Invariants::Spare spare_registers() const {
    const isa::Target& target = emit_.target();
    const int for_cells = format_.cell_pixels() + 1 + isa::DotProduct::registers(target, format_.operands);
    const int for_stage = OutputStage::spare_registers(target, spec_.output) + (band_.vectors() == 1 ? 1 : 0);
    // The loop's counter, a pixel, and the places within it.
    return {.vectors = std::max(for_stage, for_cells), .scalars = 2 + format_.sources_per_vector(target)};
  }

  /// The loop is bound by its loads, of which a scalar's costs as much as a vector's.
  void hold_values(isa::Invariants& invariants) const {
    invariants.hold_scalar(band_.first_channel);
    invariants.hold_scalar(emit_.argument(&Arguments::dst_pitch));
    invariants.hold_scalar(emit_.argument(&Arguments::fetches_ahead));
    band_.stage.hold_values(invariants, band_.vectors());
    for (const auto& [sweep, first_row, first_index] : sweeps_) {
      for (Index step = 0; step < sweep->steps; ++step) {
        for (int v = 0; v < band_.vectors(); ++v) {
          invariants.hold_vector(weights_at(first_index + format_.weight_index(*sweep, step), v));
        }
      }
    }
  }

  void emit_columns(Range columns, const SetOf& set_of) {
    const isa::DotProduct dot(emit_, format_.operands);
    for (int first_vector = 0; first_vector < band_.vectors();) {
      const CellMaker maker = band_.cell_maker(first_vector);
      for (Index column = columns.begin; column < columns.end; ++column) {
        for (const PlacedSweep& sweep : sweeps_) emit_cells(dot, maker, sweep, column, set_of);
      }
      first_vector += maker.vectors();
    }
  }

  /// It uses only the weights of shift 0, since a further shift would keep one more output under way.
  void emit_cells(const isa::DotProduct& dot, const CellMaker& maker, const PlacedSweep& placed, Index column,
                  const SetOf& set_of) {
    const Sweep& sweep = *placed.shape;
    std::vector<Index> taps;
    for (Index tap = column % spec_.stride; tap <= std::min(column, format_.taps - 1); tap += spec_.stride) {
      if (tap % sweep.columns == 0) taps.push_back(tap);
    }
    if (taps.empty()) return;
    const auto feed = [&](isa::VectorSpan cells, int channel_step, int v, bool is_last) {
      for (const Index tap : taps) {
        const isa::Vector sum = set_of((column - tap) / spec_.stride)(0, v);
        const Index index = placed.first_index + format_.weight_index(sweep, tap / sweep.columns, 0, channel_step);
        const isa::Address weights = weights_at(index, v);
        const bool last_use = is_last && tap == taps.back();
        tap == 0 && placed.first_row == 0 && channel_step == 0
            ? dot.start(sum, band_.stage.bias(v), cells[0], weights, last_use)
            : dot.accumulate(sum, cells[0], weights, last_use);
      }
    };
    const auto pointer = emit_.scalar();
    const isa::Address entry = at(entries_, placed.first_row * spec_.table_pitch + column * entry_bytes);
    const auto count = static_cast<int>(sweep.rows * std::min<Index>(format_.taps - taps.front(), sweep.columns));
    maker.make(std::array{Column{band_.cell_pixels(sweep, entry, pointer), count}}, feed);
  }

  [[nodiscard]] isa::Address weights_at(Index index, int vector) const {
    return at(band_.weights, band_.offset_of(index, vector));
  }

  const Band& band_;
  isa::Emitter& emit_;
  const MultiplySpec& spec_;
  const Format& format_;
  Index halo_ = format_.taps - spec_.stride;
  isa::Scoped<Scalar> entries_;  ///< At the first column of the output that turn 0 completes.
  isa::Scoped<Scalar> dst_;
  isa::Scoped<Scalar> residual_;
  std::vector<PlacedSweep> sweeps_;
};

}  // namespace

void emit_rolling(const Band& band) { RollingGenerator(band).emit_line(); }
void emit_rolling_pair(const Band& first) { RollingGenerator(first).emit_line_of_two_bands(); }

}  // namespace qkiln::kernels::depthwise
