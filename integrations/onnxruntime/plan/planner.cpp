#include "plan/planner.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace qkiln::ort {
namespace {

/// Its operands are the source, the destination and a conversion's four values.
class ReorderStep final : public Step {
 public:
  ReorderStep(Reorder reorder, bool values_vary) : reorder_(std::move(reorder)), values_vary_(values_vary) {}

  void run(const StepContext& context) override {
    if (!scales_) {
      scales_.emplace(reorder_, read_values(context));
    } else if (values_vary_) {
      scales_->update(read_values(context));
    }
    reorder_.run({.src = context.operands[0].buffer, .dst = context.operands[1].buffer}, *scales_, context.executor);
  }

 private:
  ReorderValues read_values(const StepContext& context) {
    context.operands[2].read(src_scales_);
    context.operands[3].read(src_zero_points_);
    context.operands[4].read(dst_scales_);
    context.operands[5].read(dst_zero_points_);
    return {.src_scales = src_scales_,
            .src_zero_points = src_zero_points_,
            .dst_scales = dst_scales_,
            .dst_zero_points = dst_zero_points_};
  }

  Reorder reorder_;
  bool values_vary_;
  std::optional<ReorderScales> scales_;
  std::vector<float> src_scales_, dst_scales_;
  std::vector<std::int32_t> src_zero_points_, dst_zero_points_;
};

ReorderOptions options_for(const Conversion& conversion) {
  const auto axes = [&](std::size_t index) -> std::optional<Axes> {
    const std::optional<View>& values = conversion.values[index];
    if (!values) return std::nullopt;
    return product_of(values->dims) == 1 ? Axes::per_tensor() : Axes::of({conversion.axis.value()});
  };
  return {.src_scales = axes(0),
          .src_zero_points = axes(1),
          .dst_scales = axes(2),
          .dst_zero_points = axes(3),
          .rounding = conversion.rounding};
}

}  // namespace

Planner::Planner(const Program& program, const Call& call) : program_(program) {
  for (std::size_t i = 0; i < program.inputs.size(); ++i) {
    const Dims& dims = plan_.input_dims.emplace_back(call.input_dims(i).begin(), call.input_dims(i).end());
    define(program.inputs[i].id, {add_storage(program.inputs[i].type, dims, Layout::row_major)});
  }
  for (const auto& [id, constant] : program.constants) {
    define(id, {add_storage(constant.type, constant.dims, Layout::row_major)});
    plan_.storages.back().data = constant.bytes.data();
  }
  for (const Operation& operation : program.operations) {
    const auto* concat = std::get_if<op::Concat>(&operation.kind);
    if (concat == nullptr) continue;
    const Dims& channels = concat->channels;
    Slot slot{.whole = operation.outputs[0],
              .whole_channels = std::reduce(channels.begin(), channels.end()),
              .first = 0,
              .channels = 0};
    for (std::size_t i = 0; i < channels.size(); ++i) {
      slot.first += std::exchange(slot.channels, channels[i]);
      slots_.emplace(operation.inputs[i], slot);
    }
  }
}

View Planner::converted(TensorId id) {
  if (tensor(id).pending) define(id, {copy_of(tensor(id), tensor(id).view.nearest_layout())});
  return tensor(id).view;
}

View Planner::in_pixels(TensorId id, Layout layout) {
  if (tensor(id).pending || !tensor(id).view.pixels(layout)) define(id, {copy_of(tensor(id), layout)});
  return tensor(id).view;
}

Tensor Planner::rearrangeable(TensorId id) {
  if (tensor(id).pending && tensor(id).pending->axis) converted(id);
  return tensor(id);
}

std::optional<View> Planner::parameter(TensorId id) {
  if (id == no_tensor) return std::nullopt;
  const View view = converted(id);
  const std::optional<Pixels> rows = view.pixels(Layout::row_major);
  return rows && rows->stride == rows->channels ? view : copy_of({view}, Layout::row_major);
}

bool Planner::any_varies(std::span<const std::optional<View>> views) const {
  // Until the plan runs, only constants have an address.
  return std::ranges::any_of(views, [&](const auto& view) { return view && !plan_.storages[view->storage].data; });
}

View Planner::add_storage(DataType type, const Dims& dims, Layout layout) {
  View view = View::dense(plan_.storages.size(), type, dims, layout);
  plan_.storages.push_back({.bytes = view.extent_bytes()});
  return view;
}

View Planner::allocate(DataType type, const Dims& dims, Layout layout) {
  View view = add_storage(type, dims, layout);
  plan_.storages.back().arena_offset = 0;
  return view;
}

View Planner::place_result(TensorId id, DataType type, const Dims& dims, Layout layout) {
  const auto found = slots_.find(id);
  if (found != slots_.end() && layout == Layout::channels_last && dims.size() > 2 &&
      dims[1] == found->second.channels) {
    const Slot& slot = found->second;
    Dims whole_dims = dims;
    whole_dims[1] = slot.whole_channels;
    if (!concatenations_.contains(slot.whole)) concatenations_[slot.whole] = allocate(type, whole_dims, layout);
    const View& whole = concatenations_[slot.whole];
    expect_shape(whole.dims == whole_dims, dims, "it does not fit the other inputs of a Concat");
    define(id, {whole.slice(1, slot.first, slot.channels)});
  } else {
    define(id, {allocate(type, dims, layout)});
  }
  return tensor(id).view;
}

PixelViews Planner::in_and_out(const Operation& operation, DataType dst_type, Layout layout) {
  const View src = in_pixels(operation.inputs[0], layout);
  const View dst = place_result(operation.outputs[0], dst_type, src.dims, layout);
  return {.src = src, .dst = dst, .pixels = *src.pixels(layout), .dst_stride = dst.pixels(layout)->stride};
}

PixelViews Planner::in_and_out(const Operation& operation, DataType dst_type, std::int64_t axis) {
  const Tensor whole = tensor(operation.inputs[0]);
  const std::size_t own = resolve_axis(axis, whole.view.dims);
  const std::size_t last = whole.view.dims.size() - 1;
  if (own == 1 || own == last)
    return in_and_out(operation, dst_type, own == last ? Layout::row_major : Layout::channels_last);
  Dims order(last + 1);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[own], order[last]);
  const View src = copy_of({converted(operation.inputs[0]).transposed(order)}, Layout::row_major);
  const View dst = allocate(dst_type, src.dims, Layout::row_major);
  define(operation.outputs[0], {dst.transposed(order)});
  return {.src = src, .dst = dst, .pixels = *src.pixels(Layout::row_major), .dst_stride = src.dims.back()};
}

std::optional<View> Planner::begun_concatenation(TensorId id) const {
  const auto found = concatenations_.find(id);
  return found == concatenations_.end() ? std::nullopt : std::optional(found->second);
}

void Planner::add_step(std::vector<std::optional<View>> views, std::unique_ptr<Step> step) {
  std::vector<Operand> operands(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (views[i]) operands[i] = {.type = views[i]->type, .buffer = {nullptr, views[i]->extent_bytes()}};
  }
  plan_.entries.push_back({.step = std::move(step), .views = std::move(views), .operands = std::move(operands)});
}

void Planner::add_reorder(const View& src, const View& dst, const ReorderOptions& options,
                          const ReorderValues& values) {
  const Reorder reorder(src.memory_desc(), dst.memory_desc(), options, engine());
  add_step({src, dst}, make_step([reorder, scales = ReorderScales(reorder, values)](const StepContext& context) {
             reorder.run({.src = context.operands[0].buffer, .dst = context.operands[1].buffer}, scales,
                         context.executor);
           }));
}

void Planner::copy(const Tensor& src, const View& dst) {
  if (dst.is_empty()) return;
  if (src.view.storage == dst.storage && src.view.strides != dst.strides) {
    // Within a concatenation, a reorder can tell only other channels of the same pixels from an overlap.
    copy({copy_of(src, dst.nearest_layout())}, dst);
    return;
  }
  const auto values = src.pending ? src.pending->values : decltype(Conversion::values){};
  Reorder reorder(src.view.memory_desc(), dst.memory_desc(), src.pending ? options_for(*src.pending) : ReorderOptions{},
                  engine());
  add_step({src.view, dst, values[0], values[1], values[2], values[3]},
           std::make_unique<ReorderStep>(std::move(reorder), any_varies(values)));
}

View Planner::copy_of(const Tensor& src, Layout layout) {
  View dst = allocate(src.type(), src.view.dims, layout);
  copy(src, dst);
  return dst;
}

Plan Planner::finish() && {
  for (const TensorId id : program_.outputs) {
    plan_.outputs.push_back(add_storage(tensor(id).type(), tensor(id).view.dims, Layout::row_major));
    copy(tensor(id), plan_.outputs.back());
  }
  plan_.place_intermediates();
  return std::move(plan_);
}

}  // namespace qkiln::ort
