#pragma once

#include <map>
#include <memory>
#include <optional>
#include <typeindex>
#include <vector>

#include "graph/program.h"
#include "plan/axis_groups.h"
#include "plan/conversion.h"
#include "plan/plan.h"
#include "plan/view.h"

namespace qkiln::ort {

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

/// What one caller has worked out about parts of a program, whatever the shapes, by the address of each part.
using Memos = std::map<std::pair<const void*, std::type_index>, std::shared_ptr<void>>;

/// Tracks where every tensor lies while operations are turned into steps.
class Planner {
 public:
  Planner(const Program& program, const Call& call, Memos& memos, ReorderStore& reorders);

  /// The steps that follow are this operation's.
  void begin(const Operation& operation) { origin_ = &operation.origin; }
  /// The `Memo` that all of the caller's plans share for a part of the program. The first is made from that part.
  template <class Memo, class Part>
  [[nodiscard]] Memo& memo(const Part& part) {
    std::shared_ptr<void>& known = memos_[{&part, typeid(Memo)}];
    if (!known) known = std::make_shared<Memo>(part, engine());
    return *static_cast<Memo*>(known.get());
  }

  [[nodiscard]] const Engine& engine() const { return program_.engine; }

  [[nodiscard]] const Tensor& tensor(TensorId id);
  void define(TensorId id, Tensor tensor);
  [[nodiscard]] const Dims& sizes(TensorId id) const;
  void define_sizes(TensorId id, Sizes sizes) { sizes_.insert_or_assign(id, std::move(sizes)); }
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
  /// The same with its axes in `order`, outermost first.
  [[nodiscard]] View allocate(DataType type, const Dims& dims, const Dims& order);
  /// Where a tensor will lie: inside the concatenation that reads it, if possible. A concatenation in which a result
  /// has been placed keeps that room, whose shape follows the declared channels.
  [[nodiscard]] View room_for(TensorId id, DataType type, const Dims& dims, Layout layout);
  /// Leaves the results in a concatenation's room where they are. Those around it then get new room too.
  void give_up_room(TensorId id);
  /// Defines a kernel's result, which has `pixels(layout)`, in its room.
  View place_result(TensorId id, DataType type, const Dims& dims, Layout layout);
  /// Places the result of an operation that keeps the shape of its first input. The channels are those of `layout`, or
  /// else lie along `axis`.
  PixelViews in_and_out(const Operation& operation, DataType dst_type, Layout layout);
  PixelViews in_and_out(const Operation& operation, DataType dst_type, std::int64_t axis);

  /// The step finds the views, in this order, in its context.
  void add_step(const std::vector<std::optional<View>>& views, std::unique_ptr<Step> step);
  /// For a kernel whose `run(buffers, values, executor)` takes a source and a destination, and values that stay as they
  /// are.
  template <class Kernel, class Values>
  void add_kernel(const View& src, const View& dst, Kernel kernel, Values values) {
    add_step({src, dst}, make_step(std::move(kernel), [values](const Kernel& own, const StepContext& context) {
               own.run({context.operands[0].buffer, context.operands[1].buffer}, values, context.executor);
             }));
  }
  void add_reorder(const View& src, const View& dst, const ReorderOptions& options, const ReorderValues& values);
  void copy(const Tensor& src, const View& dst);
  /// Sets every byte of a dense view to the one in `byte`, or else to `otherwise`.
  void fill(const View& dst, const std::optional<View>& byte, std::int32_t otherwise = 0);
  [[nodiscard]] View copy_of(const Tensor& src, Layout layout);
  /// The view as [batch, pixels, channels], or else such a copy.
  [[nodiscard]] View merged(const View& view, const AxisGroups& groups);

  /// Puts a result in its output. The sooner that is, the fewer intermediate tensors wait for it in the arena.
  void deliver(const Program::Output& output);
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

  /// Whether the view is all of an intermediate tensor, in the order of an output.
  [[nodiscard]] bool can_be_output(const View& view) const;

  const Program& program_;
  Memos& memos_;
  ReorderStore& reorders_;
  const Origin* origin_ = nullptr;
  Plan plan_;
  std::map<TensorId, Tensor> tensors_;
  std::map<TensorId, Sizes> sizes_;
  std::map<TensorId, Slot> slots_;
  std::map<TensorId, View> concatenations_;
};

}  // namespace qkiln::ort
