#pragma once

#include <atomic>
#include <cstddef>

namespace qkiln::ort {

/// How many plans a session's partitions keep. A model may have hundreds of them, so they share a limit on top of their
/// own. Any thread may use it.
class PlanRoom {
 public:
  /// What a partition needs for one plan, and the size of its weights.
  struct Need {
    std::size_t steps = 0;
    std::size_t packed_bytes = 0;
  };

  /// Once for each partition.
  void add(Need need);
  /// For each caller of a partition that has been added.
  [[nodiscard]] std::size_t plans_to_keep(Need own) const;

 private:
  std::atomic<std::size_t> steps_ = 0;
  std::atomic<std::size_t> packed_bytes_ = 0;
};

}  // namespace qkiln::ort
