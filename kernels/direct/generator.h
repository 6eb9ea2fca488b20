#pragma once

#include <array>
#include <compare>
#include <string>

#include "kernels/direct/format.h"
#include "kernels/lookahead/streams.h"
#include "kernels/output/stage.h"
#include "kernels/product/step.h"

namespace qkiln::kernels::direct {

/// The taps inside the image along one axis. After each, the source and the weights jump by so many bytes.
struct TapLoop {
  Index count = 0;
  Index src_jump = 0;
  Index weights_jump = 0;
};

/// For the tiles of one height, in one region and one panel.
struct Arguments {
  const product::ListedPixel* pixels = nullptr;  ///< Their sources are those of the first tap inside the image.
  Tiles tiles{};
  Index src_offset = 0;  ///< Bytes to add to the listed addresses.
  Index dst_offset = 0;
  std::array<TapLoop, 3> loops{};  ///< If the first has a count of 0, there is no tap.
  const std::byte* panel = nullptr;
  const std::byte* weights = nullptr;  ///< Of the first tap inside the image.
  product::Ahead ahead{};
  std::int32_t src_zero_point = 0;
  StageArguments stage{};
  Lookahead* lookahead = nullptr;
};

/// Everything that changes the generated code, and nothing else. Also the cache key.
struct Spec {
  static constexpr isa::Entry<Arguments> multiply_panel{0};
  static constexpr isa::Entry<Arguments> multiply_tail{1};

  Format format{};   ///< Of one tap.
  int channels = 0;  ///< 0 if a group has no whole panel.
  int tail_channels = 0;
  DataType src_type = DataType::u8;
  OutputSpec output{};
  bool streams_weights = false;
  bool fetches_ahead = false;

  auto operator<=>(const Spec&) const = default;
};

[[nodiscard]] isa::Assembly generate(const Spec& spec, const isa::Target& target);
[[nodiscard]] std::string kind_of(const Spec& spec);
[[nodiscard]] std::string name_of(const Spec& spec);

}  // namespace qkiln::kernels::direct
