#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <string>

#include "kernels/product/multiply.h"
#include "kernels/winograd/format.h"

namespace qkiln::kernels::winograd {

/// The addresses of a patch's pixels. Those beyond the image point at the padding, or at a place where nobody looks.
/// Only the generated code writes through those of the destination.
struct Patch {
  std::array<const std::byte*, PatchSize::most_inputs * PatchSize::most_inputs> src{};
  std::array<const std::byte*, PatchSize::most_side * PatchSize::most_side> dst{};
  std::array<const std::byte*, PatchSize::most_side * PatchSize::most_side> residual{};
};

struct TransformArguments {
  const Patch* patches = nullptr;
  Index patch_count = 0;
  Index channel_offset = 0;  ///< Bytes to add to the patches' addresses.
  std::byte* scratch = nullptr;

  Index panels = 0;
  StageArguments stage{};
};

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<TransformArguments> transform_input{0};
  static constexpr isa::Entry<product::MultiplyArguments> multiply_panels{1};
  static constexpr isa::Entry<product::MultiplyArguments> multiply_tail{2};
  static constexpr isa::Entry<TransformArguments> transform_panels{3};
  static constexpr isa::Entry<TransformArguments> transform_tail{4};

  product::Format format{};
  PatchSize patch{};
  Index inputs = 0;  ///< Channels that are transformed together.
  DataType src_type = DataType::u8;
  int pass_channels = 0;
  int tail_channels = 0;
  bool fetches_ahead = false;  ///< Whether each position fetches the weights of the next.
  OutputSpec output{};

  auto operator<=>(const Spec&) const = default;

  // In the scratch, a patch is [position][subfilter][channel] in words, and after the product [position][channel] in
  // s32. The transform stores whole vectors, so each subfilter spills into the next before that is written. It stores
  // to all positions in turn, so those must not evict each other.
  [[nodiscard]] Index input_bytes(const isa::Target& target) const {
    const Index last_subfilter = std::max<Index>(format.run_bytes - 2 * inputs, 0);
    const Index stored = last_subfilter + round_up(2 * inputs, target.vector_bytes);
    return product::spread_pitch(target, round_up(stored, target.vector_bytes));
  }
  [[nodiscard]] Index input_pitch(const isa::Target& target) const {
    return product::spread_pitch(target, patch.positions() * input_bytes(target));
  }
  [[nodiscard]] Index product_bytes() const { return pass_channels * Index{sizeof(std::int32_t)}; }
  [[nodiscard]] Index product_pitch(const isa::Target& target) const {
    return product::spread_pitch(target, patch.positions() * product_bytes());
  }
  [[nodiscard]] product::MultiplySpec multiply_spec(const isa::Target& target) const {
    return {.format = format,
            .pixel_pitch = input_pitch(target),
            .channels = format.panel_channels(target),
            .batch = {{.src = input_bytes(target), .dst = product_bytes()}},
            .streams_weights = !fetches_ahead,
            .fetches_ahead = fetches_ahead};
  }
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string kind_of(const Spec& spec);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::kernels::winograd
