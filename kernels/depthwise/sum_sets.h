#pragma once

#include <vector>

#include "kernels/output/tile.h"

namespace qkiln::kernels::depthwise {

/// The registers of a rolling loop's sums, and which output has which. A *set* holds those of one output in one band.
class SumSets {
 public:
  /// Each band has so many outputs `waiting` between turns. The bands share the sets for those that a turn begins.
  SumSets(int bands, Index waiting, int turn_outputs, FunctionRef<Tile()> make_set) : under_way_(bands) {
    while (std::ssize(all_) < turn_outputs + bands * waiting) all_.push_back(make_set());
    for (int set = 0; set < count(); ++set)
      (set < turn_outputs ? free_ : under_way_[set % bands]).push_back(&all_[set]);
  }

  [[nodiscard]] int count() const { return static_cast<int>(all_.size()); }
  /// Outputs count from the oldest under way.
  [[nodiscard]] const Tile& of(int band, Index output) const { return *under_way_[band][output]; }

  void begin_turn(int band) { under_way_[band].insert(under_way_[band].end(), free_.begin(), free_.end()); }
  /// The sets of the outputs that are done become the free ones.
  void end_turn_renaming(int band) {
    std::vector<const Tile*>& sets = under_way_[band];
    free_.assign(sets.begin(), sets.begin() + std::ssize(free_));
    sets.erase(sets.begin(), sets.begin() + std::ssize(free_));
  }
  /// The sums move down instead, so that the next turn finds them where this one did.
  void end_turn_moving(isa::Emitter& emit, int band) {
    std::vector<const Tile*>& sets = under_way_[band];
    const std::size_t done = free_.size();
    for (std::size_t set = done; set < sets.size(); ++set) {
      for (int v = 0; v < sets[set]->vectors(); ++v) emit.move((*sets[set - done])(0, v), (*sets[set])(0, v));
    }
    sets.resize(sets.size() - done);
  }

 private:
  std::vector<Tile> all_;
  std::vector<const Tile*> free_;
  std::vector<std::vector<const Tile*>> under_way_;  ///< For each band.
};

}  // namespace qkiln::kernels::depthwise
