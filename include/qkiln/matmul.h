#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "qkiln/convolution.h"
#include "qkiln/dynamic_quantizer.h"

namespace qkiln {

/// The order of a product's weights in memory, outermost first. K is the depth, and N the columns of the result.
enum class MatrixOrder {
  kn,  ///< As in ONNX's MatMul.
  nk,  ///< As in PyTorch's Linear.
};

/// The weights of a matrix product: its second operand.
struct MatrixDesc {
  DataType type = DataType::s8;  ///< s8 or u8.
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  MatrixOrder order = MatrixOrder::kn;
  std::int64_t stride = 0;                  ///< The leading dimension: elements along the outer axis. 0 means no gaps.
  std::vector<std::int32_t> zero_points{};  ///< None, one, or one per column.
  /// The rows that it will mostly meet; 0 means some hundreds. It chooses the kernel, and never changes a result.
  std::int64_t expected_rows = 0;
};

/// A matrix in the form that one engine's kernels read. It serves any number of rows, and any output stage.
/// Immutable; copies share the data.
class QKILN_API PackedMatrix {
 public:
  /// `weights` is not needed afterwards.
  PackedMatrix(const MatrixDesc& desc, ConstBuffer weights, const Engine& engine = Engine::default_engine(),
               Executor* executor = nullptr);

  [[nodiscard]] const MatrixDesc& desc() const;
  [[nodiscard]] std::size_t size_bytes() const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

/// The source is [batch, rows, depth], and the destination [batch, rows, columns].
struct MatMulDesc {
  std::int64_t batch = 1;
  std::int64_t rows = 1;
  DataType src_type = DataType::u8;  ///< u8 or s8.
  DataType dst_type = DataType::u8;  ///< u8, s8, s16, s32 or f32.
  Rescale rescale = Rescale::floating;
  Activation activation = Activation::none;
  /// Of the source's scale and zero point, with `Rescale::dynamic`.
  Granularity granularity = Granularity::per_tensor;
  /// The leading dimensions: elements from one row to the next. 0 means no gaps. Gaps are never written.
  std::int64_t src_row_stride = 0;
  std::int64_t dst_row_stride = 0;
  /// Elements from one matrix of the batch to the next, if they do not simply follow each other. With 0, an input is
  /// the same for all, as packed weights always are.
  std::optional<std::int64_t> src_batch_stride{};
  std::optional<std::int64_t> weights_batch_stride{};
  std::optional<std::int64_t> dst_batch_stride{};
};

/// The destination and the scratch must overlap nothing else.
struct MatMulBuffers {
  ConstBuffer src{};
  ConstBuffer weights{};  ///< Unless they were packed.
  Buffer dst{};
  Buffer scratch{};  ///< Holds nothing between calls. Calls that run at the same time need one each.
  /// For `Rescale::dynamic`: the meaning of `src`. One, or one for each row of each matrix.
  std::span<const Affine> src_affines{};
};

/// A matrix product, planned and ready to run. It has a convolution's output stage, with a channel for each column.
/// Immutable: many threads may run one, and copies share it.
class QKILN_API MatMul {
 public:
  /// Plans on the engine that packed the weights, and keeps them alive.
  MatMul(const PackedMatrix& weights, const MatMulDesc& desc);
  /// For weights that come with each call, such as a second activation.
  MatMul(const MatrixDesc& weights, const MatMulDesc& desc, const Engine& engine = Engine::default_engine());

  /// The scratch that `run` needs with an executor of this concurrency.
  [[nodiscard]] std::size_t scratch_bytes(int concurrency = 1) const;
  /// The backend and the kernel. For people; the text may change.
  [[nodiscard]] const std::string& kernel_name() const;

  /// Takes no lock and allocates nothing. Small jobs stay on the calling thread.
  void run(const MatMulBuffers& buffers, const Quantization& quantization, Executor* executor = nullptr) const;
  /// Computes one share of the output. Every part needs a scratch of its own, of `scratch_bytes(1)`.
  void run_part(const MatMulBuffers& buffers, const Quantization& quantization, Part part) const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qkiln
