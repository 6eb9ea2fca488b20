#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "qkiln/types.h"

namespace qkiln::testing {

using Bytes = std::vector<std::uint8_t>;

/// Where a buffer lies between its two inaccessible pages.
enum class Placement {
  at_end,      ///< Any access past the last byte faults.
  at_start,    ///< Any access before the first byte faults.
  misaligned,  ///< One byte past a page's start, the worst case for code that aligns a pointer.
};

inline constexpr std::array all_placements{Placement::at_end, Placement::at_start, Placement::misaligned};

const char* to_string(Placement placement);

/// Memory against an inaccessible page. Sanitizers do not see generated code, so only this finds its stray accesses.
/// It is a contiguous range of bytes, and so converts to `Buffer` and `ConstBuffer`.
class GuardedBuffer {
 public:
  /// What a new buffer and the slack around it hold.
  static constexpr std::uint8_t junk = 0xA5;

  explicit GuardedBuffer(std::size_t size, Placement placement = Placement::at_end);
  /// A copy of `contents`.
  GuardedBuffer(ConstBuffer contents, Placement placement);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  [[nodiscard]] std::uint8_t* data() const { return bytes_.data(); }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] std::uint8_t* begin() const { return data(); }
  [[nodiscard]] std::uint8_t* end() const { return data() + size(); }

  /// Whether the accessible bytes before and after the buffer are unwritten.
  [[nodiscard]] bool slack_is_intact() const;
  /// A copy of the buffer. Throws if the slack was written.
  [[nodiscard]] Bytes contents() const;

 private:
  std::span<std::uint8_t> accessible_;
  std::span<std::uint8_t> bytes_;
};

/// Zeros that take no memory until they are written, for tensors that span gigabytes.
std::shared_ptr<std::uint8_t[]> lazy_zeros(std::size_t bytes);

}  // namespace qkiln::testing
