#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "qkiln/engine.h"
#include "qkiln/executor.h"
#include "qkiln/types.h"

namespace qkiln {

/// How many values of a matrix share one scale and zero point.
enum class Granularity { per_tensor, per_row };

/// The source is [rows, columns] of f32, and the destination likewise of u8.
struct DynamicQuantizerDesc {
  std::int64_t rows = 1;
  std::int64_t columns = 0;
  Granularity granularity = Granularity::per_tensor;
  /// Elements from one row to the next; 0 means the number of columns. The gaps are never read or written.
  std::int64_t src_row_stride = 0;
  std::int64_t dst_row_stride = 0;
};

/// The three must not overlap.
struct DynamicQuantizerBuffers {
  ConstBuffer src{};
  Buffer dst{};
  std::span<Affine> affines{};  ///< Receives the meaning of `dst`: one, or one for each row.
};

/// Stores floats as u8, with the scale and zero point that ONNX's DynamicQuantizeLinear derives from their range.
/// Immutable: many threads may run one, and copies share it.
class QKILN_API DynamicQuantizer {
 public:
  explicit DynamicQuantizer(const DynamicQuantizerDesc& desc, const Engine& engine = Engine::default_engine());

  /// The backend and the kernel. For people; the text may change.
  [[nodiscard]] const std::string& kernel_name() const;

  /// Takes no lock and allocates nothing. Small jobs stay on the calling thread.
  void run(const DynamicQuantizerBuffers& buffers, Executor* executor = nullptr) const;
  /// Computes one share of the output. With `per_tensor` each part reads all of the source, and part 0 writes
  /// `affines`.
  void run_part(const DynamicQuantizerBuffers& buffers, Part part) const;

 private:
  friend detail::Access;
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace qkiln
