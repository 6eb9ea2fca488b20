#pragma once

// Checks that several operations share. `subject` starts each message, as in "convolution: ".

#include <cstdint>
#include <limits>
#include <span>

#include "engine/validation/tensors.h"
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

}  // namespace qkiln::engine
