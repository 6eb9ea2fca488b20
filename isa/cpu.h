#pragma once

#include <cstdint>
#include <string>

namespace qkiln::isa {

/// What a processor and its operating system offer. A plain value, so that tests can supply any.
struct Cpu {
  std::string name{};

  bool ssse3 = false;
  bool sse41 = false;
  bool avx2 = false;
  bool fma = false;
  bool f16c = false;
  bool avx_vnni = false;
  bool avx512 = false;  ///< F, BW, VL and DQ.
  bool avx512_vnni = false;
  bool os_saves_ymm = false;
  bool os_saves_zmm = false;

  /// For tests: AVX-VNNI is absent, and AVX-512's encoding of the same instructions stands in for it.
  bool avx_vnni_stand_in = false;

  /// Data cache per core; 0 if unknown.
  std::int64_t l1_bytes = 0;
  std::int64_t l2_bytes = 0;
};

[[nodiscard]] Cpu probe_cpu();

/// The processor that engines run on. Alone in its file, so that a test program can link another.
[[nodiscard]] const Cpu& host_cpu();

}  // namespace qkiln::isa
