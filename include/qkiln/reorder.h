#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "qkiln/engine.h"
#include "qkiln/executor.h"
#include "qkiln/memory_desc.h"
#include "qkiln/types.h"

namespace qkiln {

/// The logical axes that a list of values varies over. The values lie in row-major order of these axes.
class QKILN_API Axes {
 public:
  /// No axis: one value for the whole tensor.
  [[nodiscard]] static Axes per_tensor() { return Axes(0); }
  /// The axes must ascend.
  [[nodiscard]] static Axes of(const std::vector<int>& axes);
  /// Bit `i` stands for axis `i`, as in oneDNN.
  [[nodiscard]] static Axes from_mask(std::uint32_t mask) { return Axes(mask); }

  [[nodiscard]] std::uint32_t mask() const { return mask_; }
  bool operator==(const Axes&) const = default;

 private:
  explicit Axes(std::uint32_t mask) : mask_(mask) {}

  std::uint32_t mask_;
};

/// How the destination's scale and zero point are applied. docs/numerics.md has the formulas.
enum class Rounding {
  divide_even,                  ///< ONNX and ONNX Runtime.
  reciprocal_even,              ///< XNNPACK, and so stock LiteRT; PyTorch 2.10.
  reciprocal_zero_point_first,  ///< oneDNN; PyTorch 2.13 per channel.
  divide_away,                  ///< TFLite's reference kernel.
  reciprocal_fused,             ///< PyTorch 2.13 per tensor.
};

/// The enumerator's name, as a null-terminated string that lives for ever.
[[nodiscard]] QKILN_API std::string_view to_string(Rounding rounding);
[[nodiscard]] QKILN_API Rounding parse_rounding(std::string_view name);

/// Asks for `factor` times the sum of the stored integers over all axes but `axes`, as s32 that wrap.
struct Compensation {
  Axes axes = Axes::per_tensor();
  std::int32_t factor = -1;
};

/// Which values a reorder takes, and what they vary over. Only integer tensors have zero points.
struct ReorderOptions {
  std::optional<Axes> src_scales{};
  std::optional<Axes> src_zero_points{};
  std::optional<Axes> dst_scales{};
  std::optional<Axes> dst_zero_points{};
  Rounding rounding = Rounding::divide_even;
  bool sum = false;  ///< Whether to add what the destination held.
  std::optional<Compensation> compensation{};
};

/// The values that `ReorderOptions` announced, and no others. They are copied, so the spans need not last.
struct ReorderValues {
  std::span<const float> src_scales{};
  std::span<const std::int32_t> src_zero_points{};
  std::span<const float> dst_scales{};
  std::span<const std::int32_t> dst_zero_points{};
  Affine sum{};  ///< The meaning of what the destination held.
};

/// They must not overlap, except in place: `src` and `dst` may be one buffer if layouts and element sizes are equal.
struct ReorderBuffers {
  ConstBuffer src{};
  Buffer dst{};
  Buffer compensation{};
};

class Reorder;

/// A reorder's scales and zero points, checked and with their reciprocals computed.
///
/// It serves the reorder that it was made for, and any other of the same engine with the same types and options that
/// takes as many values. Many runs may read one at a time, but none during `update`.
class QKILN_API ReorderScales {
 public:
  /// No values, for a reorder that takes none.
  ReorderScales() noexcept;
  /// It has the memory, but no run takes it before `update`.
  explicit ReorderScales(const Reorder& reorder);
  ReorderScales(const Reorder& reorder, const ReorderValues& values);
  ReorderScales(ReorderScales&& other) noexcept;
  ReorderScales& operator=(ReorderScales&& other) noexcept;
  ~ReorderScales();

  /// Replaces all values, without allocating.
  void update(const ReorderValues& values);

 private:
  friend detail::Access;
  struct State;
  std::unique_ptr<State> state_;
};

/// A copy that changes layout, type and scale in one pass. Immutable: many threads may run one, and copies share it.
class QKILN_API Reorder {
 public:
  Reorder(const MemoryDesc& src, const MemoryDesc& dst, const ReorderOptions& options = {},
          const Engine& engine = Engine::default_engine());

  [[nodiscard]] std::size_t compensation_bytes() const;
  /// The backend and the kernel, such as "avx2:transpose". For people; the text may change.
  [[nodiscard]] const std::string& kernel_name() const;

  /// Takes no lock and allocates nothing. Small jobs stay on the calling thread.
  void run(const ReorderBuffers& buffers, const ReorderScales& scales = {}, Executor* executor = nullptr) const;
  /// Computes one share of the output.
  void run_part(const ReorderBuffers& buffers, const ReorderScales& scales, Part part) const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qkiln
