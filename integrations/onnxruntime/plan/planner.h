#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "graph/program.h"
#include "plan/plan.h"
#include "plan/view.h"

namespace qkiln::ort {

struct Conversion {
  DataType dst_type;
  Rounding rounding;
  std::optional<int> axis;  ///< None if the values are per tensor.
  /// The source's scale and zero point, then the destination's.
  std::array<std::optional<View>, 4> values;
};

/// A tensor while it is planned. A conversion waits until the elements have to move anyway, into a concatenation or
/// another layout, so that both happen in one reorder.
struct Tensor {
  View view;
  std::optional<Conversion> pending{};

  [[nodiscard]] DataType type() const { return pending ? pending->dst_type : view.type; }
};

/// A kernel's source and result, as pixels.
struct PixelViews {
  View src;
  View dst;
  Pixels pixels;  ///< The source's.
  std::int64_t dst_stride;
};

/// Tracks where every tensor lies while operations are turned into steps.
class Planner {
 public:
  Planner(const Program& program, const Call& call);

  [[nodiscard]] const Engine& engine() const { return program_.engine; }

  [[nodiscard]] const Tensor& tensor(TensorId id) const { return tensors_.at(id); }
  void define(TensorId id, Tensor tensor) { tensors_.insert_or_assign(id, std::move(tensor)); }
  /// The tensor with no conversion pending.
  View converted(TensorId id);
  /// The same, in a form that has `pixels(layout)`.
  View in_pixels(TensorId id, Layout layout);
  /// The tensor, in a form whose axes may be cut and rearranged. Only a conversion per tensor can stay pending then.
  Tensor rearrangeable(TensorId id);
  /// A list of numbers or a set of weights, dense and row-major. Nothing for `no_tensor`.
  std::optional<View> parameter(TensorId id);
  /// Whether any of them may hold other values in the next run.
  [[nodiscard]] bool any_varies(std::span<const std::optional<View>> views) const;

  /// A new intermediate tensor.
  [[nodiscard]] View allocate(DataType type, const Dims& dims, Layout layout);
  /// Defines a kernel's result, which has `pixels(layout)`: inside the concatenation that reads it, if possible.
  View place_result(TensorId id, DataType type, const Dims& dims, Layout layout);
  /// Places the result of an operation that keeps the shape of its first input. The channels are those of `layout`, or
  /// else lie along `axis`.
  PixelViews in_and_out(const Operation& operation, DataType dst_type, Layout layout);
  PixelViews in_and_out(const Operation& operation, DataType dst_type, std::int64_t axis);
  /// The concatenation `id`, if a result has been placed in it.
  [[nodiscard]] std::optional<View> begun_concatenation(TensorId id) const;

  /// The step finds the views, in this order, in its context.
  void add_step(std::vector<std::optional<View>> views, std::unique_ptr<Step> step);
  /// For a kernel whose `run(buffers, values, executor)` takes a source and a destination, and values that stay as they
  /// are.
  template <class Kernel, class Values>
  void add_kernel(const View& src, const View& dst, Kernel kernel, Values values) {
    add_step({src, dst}, make_step([kernel = std::move(kernel), values](const StepContext& context) {
               kernel.run({context.operands[0].buffer, context.operands[1].buffer}, values, context.executor);
             }));
  }
  void add_reorder(const View& src, const View& dst, const ReorderOptions& options, const ReorderValues& values);
  void copy(const Tensor& src, const View& dst);
  [[nodiscard]] View copy_of(const Tensor& src, Layout layout);

  /// Copies out the program's results.
  [[nodiscard]] Plan finish() &&;

 private:
  /// The channels that a tensor will have in a concatenation.
  struct Slot {
    TensorId whole;
    std::int64_t whole_channels;
    std::int64_t first;
    std::int64_t channels;
  };

  View add_storage(DataType type, const Dims& dims, Layout layout);

  const Program& program_;
  Plan plan_;
  std::map<TensorId, Tensor> tensors_;
  std::map<TensorId, Slot> slots_;
  std::map<TensorId, View> concatenations_;
};

}  // namespace qkiln::ort
