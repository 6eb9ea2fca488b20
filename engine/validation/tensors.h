#pragma once

// The checks of a caller's buffers, which every run makes. `subject` starts each message.

#include <initializer_list>

#include "base/arithmetic.h"
#include "qkiln/types.h"

namespace qkiln::engine {

/// Rows of bytes at a constant distance: the pixels of a tensor that is channels last.
struct Rows {
  Index count = 0;
  Index length = 0;
  Index pitch = 0;

  [[nodiscard]] static Rows single(Index bytes) {
    return {.count = bytes > 0 ? 1 : 0, .length = bytes, .pitch = bytes};
  }
  [[nodiscard]] Index bytes() const { return count == 0 ? 0 : (count - 1) * pitch + length; }
  bool operator==(const Rows&) const = default;
};

/// `stride_name` is that of the pixel stride, where 0 means the channel count.
[[nodiscard]] Rows pixel_rows(const char* subject, const char* stride_name, Index batch, Index pixels, Index channels,
                              Index pixel_stride, DataType type);

enum class InPlace { refused, allowed };

/// A caller's buffer, and what the operation makes of it.
struct Tensor {
  const char* name;
  ConstBuffer buffer;
  Rows rows;
  InPlace in_place = InPlace::refused;  ///< Whether an input may be exactly the output.
};

void require_buffer(const char* subject, const char* name, ConstBuffer buffer, Index needed);
/// Accepts tensors that lie apart, and those with one pitch that use different bytes of it.
void require_apart(const char* subject, const Tensor& a, const Tensor& b);
/// Each buffer must be large enough, and no input may overlap the output.
void require_tensors(const char* subject, std::initializer_list<Tensor> inputs, const Tensor& output);
/// With a second buffer that is written, such as the scratch. Nothing is in place with that one.
void require_tensors(const char* subject, std::initializer_list<Tensor> inputs, const Tensor& output,
                     const Tensor& also_written);

}  // namespace qkiln::engine
