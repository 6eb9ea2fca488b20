#pragma once

// Checks that several operations share. `subject` starts each message, as in "convolution: ".

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>

#include "kernels/window.h"
#include "qkiln/dynamic_quantizer.h"
#include "qkiln/padding.h"
#include "qkiln/types.h"

namespace qkiln::engine {

/// Beyond this, a step of a formula could overflow f32, and its result would not be defined.
inline constexpr float most_factor = 0x1p100F;

void require_byte_type(const char* subject, const char* name, DataType type);
void require_at_least(const char* subject, const char* name, Index value, Index least);
void require_within(const char* subject, const char* name, Index value, Index least, Index most);
void require_finite(const char* subject, const char* name, float value);
void require_divisor(const char* subject, const char* name, float value);
/// Only 0 will do for a floating-point type.
void require_zero_point(const char* subject, const char* name, std::int32_t value, DataType type);
void require_rescale(const char* subject, Affine src, DataType src_type, Affine dst, DataType dst_type);
void require_buffer(const char* subject, const char* name, ConstBuffer buffer, Index needed);
[[nodiscard]] bool is_per_row(const char* subject, Granularity granularity);

enum class Need { unused, optional, required };

constexpr Need need_if(bool used, Need need) { return used ? need : Need::unused; }

/// A list has one value, or one for each channel.
void require_count(const char* subject, const char* name, std::size_t count, Need need, Index channels);
/// No magnitude may exceed `most`, which refuses infinities and NaN too.
void require_all_within(const char* subject, const char* name, std::span<const float> list,
                        float most = std::numeric_limits<float>::max());
void require_clip(const char* subject, std::span<const float> min, std::span<const float> max, Need need,
                  Index channels, DataType type);
void require_table(const char* subject, ConstBuffer table, bool is_used);

/// A window with kernel, stride and dilation. `kernel_name` is what the caller calls the first.
[[nodiscard]] kernels::Window make_window(const char* subject, const char* kernel_name, const Dims& kernel,
                                          const Dims& stride, const Dims& dilation);
/// Adds input, padding and output to a window of this rank.
void place_window(const char* subject, kernels::Window& window, std::size_t rank, const Dims& input,
                  const Padding& padding);
void place_transposed_window(const char* subject, kernels::Window& window, std::size_t rank, const Dims& input,
                             const Padding& padding, const Dims& output_padding);
[[nodiscard]] Dims output_shape(Index batch, const kernels::Window& window, std::size_t rank, Index channels);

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

/// Accepts tensors that lie apart, and those with one pitch that use different bytes of it.
void require_apart(const char* subject, const Tensor& a, const Tensor& b);
/// Each buffer must be large enough, and no input may overlap the output.
void require_tensors(const char* subject, std::initializer_list<Tensor> inputs, const Tensor& output);

}  // namespace qkiln::engine
