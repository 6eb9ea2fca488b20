#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "qkiln/reorder.h"
#include "support/guarded_buffer.h"
#include "support/stage_values.h"

namespace qkiln::testing {

inline constexpr std::array all_roundings{Rounding::divide_even, Rounding::reciprocal_even,
                                          Rounding::reciprocal_zero_point_first, Rounding::divide_away,
                                          Rounding::reciprocal_fused};

struct ReorderProblem {
  MemoryDesc src;
  MemoryDesc dst;
  ReorderOptions options{};
  Parameters parameters = Parameters::typical;
  /// One value in this many is a tie or next to one, and as many are NaN, infinite, denormal or at a type's edge. A
  /// kernel may take a slow path for a whole vector that holds one, so both dense and rare ones need testing.
  int awkward_one_in = 6;
  bool in_place = false;
  std::uint64_t seed = 1;
};

std::string to_string(const ReorderProblem& problem);

/// Options with a scale on both sides, and a zero point on each integer side.
ReorderOptions scaled(DataType src, DataType dst, Axes axes = Axes::per_tensor(),
                      Rounding rounding = Rounding::divide_even);

struct ReorderOutput {
  Bytes dst;
  Bytes compensation;
};

/// How a job is divided.
struct Sharing {
  Executor* executor = nullptr;
  int parts = 0;  ///< If not 0, `run_part` is called this often.
};

/// A problem with its seeded operands, and what docs/numerics.md says must come of them.
class ReorderCase {
 public:
  explicit ReorderCase(ReorderProblem problem);

  [[nodiscard]] const ReorderProblem& problem() const { return problem_; }
  [[nodiscard]] const Bytes& source() const { return source_; }
  /// Valid while this lives.
  [[nodiscard]] ReorderValues values() const;
  [[nodiscard]] Reorder plan(const Engine& engine) const;

  /// Runs with all buffers guarded and of their exact sizes.
  [[nodiscard]] ReorderOutput run(const Reorder& reorder, const ReorderScales& scales,
                                  Placement placement = Placement::at_end, Sharing sharing = {}) const;
  [[nodiscard]] ::testing::AssertionResult is_right(ReorderOutput output) const;
  /// Whether portable and every tested backend run a kernel of their own, and follow the formulas.
  [[nodiscard]] ::testing::AssertionResult follows_the_formulas(std::span<const Placement> placements = all_placements,
                                                                Sharing sharing = {}) const;

 private:
  void draw_values(Random& random);
  void draw_elements(Random& random);
  void compute_expected();
  [[nodiscard]] bool copies_bits() const;

  ReorderProblem problem_;
  std::vector<float> src_scales_;
  std::vector<std::int32_t> src_zero_points_;
  std::vector<float> dst_scales_;
  std::vector<std::int32_t> dst_zero_points_;
  Affine sum_;
  Bytes source_;
  Bytes old_dst_;
  ReorderOutput expected_;
};

}  // namespace qkiln::testing
