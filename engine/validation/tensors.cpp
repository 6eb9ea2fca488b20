#include "engine/validation/tensors.h"

#include <algorithm>
#include <cstdint>

namespace qkiln::engine {
namespace {

bool holds(ConstBuffer buffer, Index needed) {
  return needed == 0 || (buffer.data != nullptr && buffer.bytes >= static_cast<std::size_t>(needed));
}

bool are_same(const Tensor& a, const Tensor& b) {
  return a.buffer.data == b.buffer.data && a.rows.count == b.rows.count && a.rows.bytes() == b.rows.bytes() &&
         a.rows.length == b.rows.length;
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.rows.bytes() == 0 || b.rows.bytes() == 0) return false;
  const auto distance = static_cast<Index>(reinterpret_cast<std::uintptr_t>(b.buffer.data) -
                                           reinterpret_cast<std::uintptr_t>(a.buffer.data));
  if (distance >= a.rows.bytes() || -distance >= b.rows.bytes()) return false;
  const Index pitch = a.rows.pitch;
  const Index phase = (distance % pitch + pitch) % pitch;
  return b.rows.pitch != pitch || phase < a.rows.length || phase + b.rows.length > pitch;
}

// The messages are made apart from the checks, which would otherwise lay them out in every run.

[[noreturn, gnu::cold]] void refuse_buffer(const char* subject, const char* name, ConstBuffer buffer, Index needed) {
  require(buffer.bytes >= static_cast<std::size_t>(needed),
          {subject, name, " has ", buffer.bytes, " bytes, but needs ", needed});
  fail(Status::invalid_argument, {subject, name, " is null"});
}

[[noreturn, gnu::cold]] void refuse_overlap(const char* subject, const Tensor& a, const Tensor& b) {
  fail(Status::invalid_argument, {subject, a.name, " and ", b.name, " overlap"});
}

}  // namespace

[[gnu::cold]] Rows pixel_rows(const char* subject, const char* stride_name, Index batch, Index pixels, Index channels,
                              Index pixel_stride, DataType type) {
  if (pixel_stride == 0) pixel_stride = channels;
  require(pixel_stride >= channels,
          {subject, stride_name, " is ", pixel_stride, ", less than the ", channels, " channels"});
  Checked(subject, "the size that batch, input, channels and ", stride_name, " give")
      .limit({std::max<Index>(batch, 1), std::max<Index>(pixels, 1), pixel_stride, size_of(type)});
  return {.count = batch * pixels, .length = channels * size_of(type), .pitch = pixel_stride * size_of(type)};
}

void require_buffer(const char* subject, const char* name, ConstBuffer buffer, Index needed) {
  if (!holds(buffer, needed)) refuse_buffer(subject, name, buffer, needed);
}

void require_apart(const char* subject, const Tensor& a, const Tensor& b) {
  if (overlap(a, b)) refuse_overlap(subject, a, b);
}

void require_tensors(const char* subject, std::initializer_list<Tensor> inputs, const Tensor& output) {
  for (const Tensor& input : inputs) require_buffer(subject, input.name, input.buffer, input.rows.bytes());
  require_buffer(subject, output.name, output.buffer, output.rows.bytes());
  for (const Tensor& input : inputs) {
    if (input.in_place == InPlace::refused || !are_same(input, output)) require_apart(subject, input, output);
  }
}

void require_tensors(const char* subject, std::initializer_list<Tensor> inputs, const Tensor& output,
                     const Tensor& also_written) {
  require_tensors(subject, inputs, output);
  require_buffer(subject, also_written.name, also_written.buffer, also_written.rows.bytes());
  for (const Tensor& input : inputs) require_apart(subject, input, also_written);
  require_apart(subject, output, also_written);
}

}  // namespace qkiln::engine
