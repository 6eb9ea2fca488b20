// Distances that do not fit the 32 bits of an instruction's displacement.

#include <gtest/gtest.h>

#include <algorithm>

#include "qkiln/add.h"
#include "qkiln/pooling.h"
#include "support/backends.h"
#include "support/checks.h"
#include "support/convolution_case.h"

namespace qkiln::testing {
namespace {

/// The first overflows only when multiplied by the pixels of a tile.
constexpr std::array<std::int64_t, 2> far_strides{(std::int64_t{1} << 29) + 7, (std::int64_t{1} << 32) + 4099};

/// A tensor of bytes whose pixels lie `stride` apart.
class SpreadTensor {
 public:
  SpreadTensor(const Bytes& compact, std::int64_t channels, std::int64_t stride)
      : pixels_(std::ssize(compact) / channels),
        channels_(channels),
        stride_(stride),
        memory_(lazy_zeros(pixels_ * stride)) {
    for (std::int64_t i = 0; i < pixels_; ++i) std::copy_n(&compact[i * channels], channels, &memory_[i * stride]);
  }

  [[nodiscard]] Buffer buffer() const { return {memory_.get(), static_cast<std::size_t>(pixels_ * stride_)}; }

  [[nodiscard]] Bytes compact() const {
    Bytes bytes(pixels_ * channels_);
    for (std::int64_t i = 0; i < pixels_; ++i) std::copy_n(&memory_[i * stride_], channels_, &bytes[i * channels_]);
    return bytes;
  }

 private:
  std::int64_t pixels_;
  std::int64_t channels_;
  std::int64_t stride_;
  std::shared_ptr<std::uint8_t[]> memory_;
};

TEST(FarApart, PixelsOfAConvolution) {
  for (const ConvolutionShape& shape : shape_of_each_family()) {
    ConvolutionCase problem(shape);
    const Bytes wanted = problem.expected();
    for (const std::int64_t stride : far_strides) {
      problem.desc.src_pixel_stride = problem.desc.dst_pixel_stride = stride;
      const SpreadTensor src(problem.source, shape.in_channels, stride);
      EXPECT_TRUE(check_each_isa(portable_and_tested_isas(), problem.description,
                                 [&](const Engine& engine) {
                                   const PlannedConvolution planned = problem.plan(engine);
                                   const SpreadTensor dst(Bytes(wanted.size()), shape.out_channels, stride);
                                   const GuardedBuffer scratch(planned.convolution.scratch_bytes());
                                   planned.convolution.run({src.buffer(), dst.buffer(), scratch}, planned.quantization);
                                   return same_elements(dst.compact(), wanted, DataType::u8);
                                 }))
          << "with pixel stride " << stride;
    }
  }
}

TEST(FarApart, PixelsOfAPoolingOrAnAdd) {
  constexpr std::int64_t channels = 35;
  Bytes source(12 * channels);
  Random(1).fill(source);
  const auto compute = [&](const Engine& engine, std::int64_t stride) {
    const SpreadTensor src(source, channels, stride);
    const SpreadTensor dst(Bytes(source.size()), channels, stride);
    const Add add({DataType::u8, 12, channels, stride, stride, stride}, engine);
    Bytes all;
    for (const PoolingKind kind : {PoolingKind::max, PoolingKind::average, PoolingKind::global_average}) {
      const Dims window = kind == PoolingKind::global_average ? Dims{} : Dims{2, 2};
      Pooling({kind, DataType::u8, 1, channels, {2, 6}, window, {}, {}, {}, stride, stride}, engine)
          .run({src.buffer(), dst.buffer()});
      add.run({src.buffer(), dst.buffer(), dst.buffer()}, {.dst = {2, 0}});
      std::ranges::copy(dst.compact(), std::back_inserter(all));
    }
    return all;
  };
  const Bytes wanted = compute(engine_for(Isa::portable), channels);
  for (const std::int64_t stride : far_strides) {
    EXPECT_TRUE(check_each_isa(
        portable_and_tested_isas(), "pixel stride " + std::to_string(stride),
        [&](const Engine& engine) { return same_elements(compute(engine, stride), wanted, DataType::u8); }));
  }
}

TEST(FarApart, TapsAndWindowsTakeNoScratchForThePaddingBetweenThem) {
  for (const ConvolutionShape& family : shape_of_each_family()) {
    for (const std::int64_t far : {std::int64_t{70'001}, far_strides[1]}) {
      // Only the middle tap, or only the middle window, lies in the image.
      ConvolutionShape dilated = family;
      dilated.dilation = {far, far};
      dilated.padding = same_padding(family.input, family.kernel, family.stride, dilated.dilation);
      ConvolutionShape strided = family;
      strided.stride = {far, far};
      strided.padding = {{far, far}, {far + 5, far + 5}};
      for (const ConvolutionShape& shape : {dilated, strided}) {
        const ConvolutionCase problem(shape, {.stage = raw_sums});
        for (const Isa isa : tested_isas()) {
          ASSERT_LE(problem.plan(engine_for(isa)).convolution.scratch_bytes(), 1 << 20) << problem.description;
        }
        EXPECT_TRUE(problem.matches_portable());
      }
    }
  }
}

}  // namespace
}  // namespace qkiln::testing
