#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "isa/base/aligned.h"
#include "kernels/dense/layout.h"
#include "kernels/weight_matrix.h"

namespace qkiln::kernels::dense {

/// Panels of weights, one after another, each as [step][vector][lane][dot depth].
class Panels {
 public:
  Panels(const isa::Target& target, const Layout& layout) : lanes_(target.lanes()), layout_(layout) {}

  /// Appends the panels of a matrix with `outputs` rows, with regular steps. With window sums, `shift_of` gives what
  /// was taken off each row.
  void append_regular(Index outputs, const std::function<std::span<const std::int16_t>(Index)>& row_of,
                      const std::function<int(Index)>& shift_of = {});
  /// Appends one panel with listed steps.
  void append_listed(std::span<const std::int8_t> weights, std::span<const std::int32_t> offsets);

  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] int panel_channels() const { return layout_.panel_vectors * lanes_; }
  [[nodiscard]] const std::byte* weights(Index panel) const { return data_.data() + starts_[panel].weights; }
  /// Each panel's offsets end with -1.
  [[nodiscard]] const std::int32_t* steps(Index panel) const { return steps_.data() + starts_[panel].steps; }
  [[nodiscard]] Index count() const { return std::ssize(starts_); }
  [[nodiscard]] Index size_bytes() const { return std::ssize(data_) + std::ssize(steps_) * Index{sizeof(steps_[0])}; }
  void shrink_to_fit() { data_.shrink_to_fit(); }

 private:
  struct Start {
    Index weights = 0;
    Index steps = 0;
  };

  std::byte* start_panel(Index bytes);

  int lanes_;
  Layout layout_;
  Aligned<std::byte> data_;
  std::vector<std::int32_t> steps_;
  std::vector<Start> starts_;
};

/// The width of panel that needs the fewest loads for this many output channels.
[[nodiscard]] int best_panel_vectors(const isa::Target& target, isa::Operands operands, Index outputs);

/// The weights of any convolution, as a matrix for each group.
struct Weights {
  /// Adds a reason to `declined` if a faster arithmetic does not suit these weights.
  Weights(const WeightMatrix& matrix, const isa::Target& target, std::vector<std::string>& declined);

  [[nodiscard]] Index size_bytes() const { return panels.size_bytes() + ones.size_bytes(); }

  ChannelSums sums;
  Panels panels;
  Panels ones;  ///< For window sums: one vector whose first lane adds up a pixel's values.
};

}  // namespace qkiln::kernels::dense
