#pragma once

#include <cstdint>
#include <string>

namespace qkiln::isa {

/// A set of the bits in `feature`.
using Features = std::uint32_t;

namespace feature {

inline constexpr Features ssse3 = 1U << 0;
inline constexpr Features sse41 = 1U << 1;
inline constexpr Features ymm_state = 1U << 2;  ///< The system saves 32-byte registers.
inline constexpr Features avx2 = 1U << 3;
inline constexpr Features fma = 1U << 4;
inline constexpr Features f16c = 1U << 5;
inline constexpr Features avx_vnni = 1U << 6;
inline constexpr Features zmm_state = 1U << 7;  ///< The system saves 64-byte registers and masks.
inline constexpr Features avx512 = 1U << 8;     ///< F, BW, VL and DQ.
inline constexpr Features avx512_vnni = 1U << 9;
inline constexpr Features avx512_vbmi = 1U << 10;

}  // namespace feature

/// What a processor and its operating system offer. A plain value, so that tests can supply any.
struct Cpu {
  std::string name{};
  Features features = 0;
  /// Data cache per core; 0 or less if unknown.
  std::int64_t l1_bytes = 0;
  std::int64_t l2_bytes = 0;

  [[nodiscard]] bool has(Features wanted) const { return (features & wanted) == wanted; }
};

/// The processor that this program runs on.
[[nodiscard]] const Cpu& host_cpu();

}  // namespace qkiln::isa
