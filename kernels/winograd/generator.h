#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <string>

#include "kernels/winograd/weights.h"

namespace qkiln::kernels::winograd {

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  /// The functions, in order. The second takes `dense::MultiplyArguments`.
  enum Function { transform_input, multiply, transform_panels, transform_tail };

  dense::Layout layout{};
  Index inputs = 0;  ///< Channels in a group.
  bool is_signed = false;
  int pass_channels = 0;
  int tail_channels = 0;
  OutputSpec output{};

  auto operator<=>(const Spec&) const = default;

  // In the scratch, a patch is [position][part][channel] in words, and after the product [position][channel] in s32.
  // The transform stores whole vectors, so each part spills into the next before that is written.
  [[nodiscard]] Index input_bytes() const {
    constexpr Index alignment = cache_line / 2;
    return round_up(layout.run_bytes - 2 * inputs + round_up(2 * inputs, alignment), alignment);
  }
  [[nodiscard]] Index input_pitch() const { return dense::spread_pitch(positions * input_bytes()); }
  [[nodiscard]] Index product_bytes() const { return pass_channels * Index{sizeof(std::int32_t)}; }
  [[nodiscard]] Index product_pitch() const { return dense::spread_pitch(positions * product_bytes()); }
};

/// The addresses of a patch's pixels. Outputs are written from the last to the first, so those beyond the image can
/// point at a neighbour, which then overwrites them.
struct Patch {
  std::array<const std::byte*, positions> src{};
  std::array<std::byte*, 2> last_of_row{};
  Index step_back = 0;
};

struct TransformArguments {
  const Patch* patches = nullptr;
  Index patch_count = 0;
  Index channel_offset = 0;  ///< Bytes to add to the patches' addresses.
  std::byte* scratch = nullptr;

  Index panels = 0;
  const std::byte* channel_values = nullptr;
  const std::byte* shared_values = nullptr;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::kernels::winograd
