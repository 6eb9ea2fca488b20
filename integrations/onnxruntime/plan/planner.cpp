#include "plan/planner.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <ranges>
#include <utility>

namespace qkiln::ort {
namespace {

/// Stands for a kernel in a step that needs none.
struct Filling {
  [[nodiscard]] static std::string kernel_name() { return "fill"; }
};

/// The axis to walk along when a reorder has too many.
std::size_t shortest_axis(const Dims& dims, std::optional<int> kept) {
  const auto size_of_axis = [&](std::size_t axis) {
    return std::cmp_equal(axis, kept.value_or(-1)) ? INT64_MAX : dims[axis];
  };
  return std::ranges::min(std::views::iota(std::size_t{0}, dims.size()), {}, size_of_axis);
}

}  // namespace

Planner::Planner(const Program& program, const Call& call, Memos& memos, ReorderStore& reorders)
    : program_(program), memos_(memos), reorders_(reorders) {
  plan_.outputs.resize(program.outputs.size());
  for (const Program::Input& input : program.inputs) {
    const std::span<const std::int64_t> dims = call.input_dims(input.index);
    plan_.inputs.push_back(input.index);
    define(input.id, {add_storage(input.type, {dims.begin(), dims.end()}, Layout::row_major)});
  }
  for (const auto& [id, index] : program.size_inputs) {
    const std::span<const std::int64_t> list = call.input_sizes(index);
    define_sizes(id, {.list = {list.begin(), list.end()}});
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

const Tensor& Planner::tensor(TensorId id) {
  if (const auto found = tensors_.find(id); found != tensors_.end()) return found->second;
  const Constant& constant = program_.constants.at(id);
  const View view = add_storage(constant.type, constant.dims, Layout::row_major);
  plan_.storages.back().data = constant.bytes.data();
  return tensors_.emplace(id, Tensor{view}).first->second;
}

void Planner::define(TensorId id, Tensor tensor) {
  const auto assumed = program_.assumed_ranks.find(id);
  expect_shape(assumed == program_.assumed_ranks.end() || assumed->second == tensor.view.dims.size(), tensor.view.dims,
               "the model declares another number of axes for it");
  tensors_.insert_or_assign(id, std::move(tensor));
}

const Dims& Planner::sizes(TensorId id) const {
  const auto found = sizes_.find(id);
  return found != sizes_.end() ? found->second.list : program_.constant_sizes.at(id);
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

View Planner::allocate(DataType type, const Dims& dims, const Dims& order) {
  return View::dense(allocate(type, dims, Layout::row_major).storage, type, dims, order);
}

View Planner::room_for(TensorId id, DataType type, const Dims& dims, Layout layout) {
  if (const auto begun = concatenations_.find(id); begun != concatenations_.end()) return begun->second;
  const auto found = slots_.find(id);
  if (found == slots_.end() || layout != Layout::channels_last || dims.size() <= 2 ||
      dims[1] != found->second.channels) {
    return allocate(type, dims, layout);
  }
  const Slot& slot = found->second;
  Dims whole_dims = dims;
  whole_dims[1] = slot.whole_channels;
  const View whole = room_for(slot.whole, type, whole_dims, layout);
  concatenations_.emplace(slot.whole, whole);
  expect_shape(whole.dims == whole_dims, dims, "it does not fit the other inputs of a Concat");
  return whole.slice(1, slot.first, slot.channels);
}

void Planner::give_up_room(TensorId id) {
  if (concatenations_.erase(id) == 0) return;
  if (const auto slot = slots_.find(id); slot != slots_.end()) give_up_room(slot->second.whole);
}

View Planner::place_result(TensorId id, DataType type, const Dims& dims, Layout layout) {
  define(id, {room_for(id, type, dims, layout)});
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
  Dims order = order_of(Layout::row_major, last + 1);
  std::swap(order[own], order[last]);
  const View src = copy_of({converted(operation.inputs[0]).transposed(order)}, Layout::row_major);
  const View dst = allocate(dst_type, src.dims, Layout::row_major);
  define(operation.outputs[0], {dst.transposed(order)});
  return {.src = src, .dst = dst, .pixels = *src.pixels(Layout::row_major), .dst_stride = src.dims.back()};
}

void Planner::add_step(const std::vector<std::optional<View>>& views, std::unique_ptr<Step> step) {
  plan_.add(std::move(step), views, origin_);
}

void Planner::add_reorder(const View& src, const View& dst, const ReorderOptions& options,
                          const ReorderValues& values) {
  if (std::ssize(src.dims) > MemoryDesc::max_rank) {
    const std::size_t axis = shortest_axis(src.dims, std::nullopt);
    for (std::int64_t i = 0; i < src.dims[axis]; ++i) add_reorder(src.at(axis, i), dst.at(axis, i), options, values);
    return;
  }
  const Reorder reorder = reorders_.planned(src, dst, options);
  add_step({src, dst}, make_step(reorder, [scales = ReorderScales(reorder, values)](const Reorder& own,
                                                                                    const StepContext& context) {
             own.run({.src = context.operands[0].buffer, .dst = context.operands[1].buffer}, scales, context.executor);
           }));
}

void Planner::copy(const Tensor& src, const View& dst) {
  if (dst.is_empty()) return;
  if (src.view.storage == dst.storage && src.view.strides != dst.strides) {
    // Within a concatenation, a reorder can tell only other channels of the same pixels from an overlap.
    copy({copy_of(src, dst.nearest_layout())}, dst);
    return;
  }
  Conversion conversion = src.pending.value_or(Conversion{.dst_type = dst.type});
  if (std::ssize(dst.dims) > MemoryDesc::max_rank) {
    const std::size_t axis = shortest_axis(dst.dims, conversion.axis);
    if (conversion.axis && std::cmp_less(axis, *conversion.axis)) --*conversion.axis;
    for (std::int64_t i = 0; i < dst.dims[axis]; ++i) copy({src.view.at(axis, i), conversion}, dst.at(axis, i));
    return;
  }
  const auto& values = conversion.values;
  add_step({src.view, dst, values[0], values[1], values[2], values[3]},
           make_conversion_step(src.view, dst, conversion, any_varies(values), reorders_));
}

void Planner::fill(const View& dst, const std::optional<View>& byte, std::int32_t otherwise) {
  add_step({dst, byte}, make_step(Filling{}, [otherwise](Filling, const StepContext& context) {
             const auto* const given = static_cast<const std::uint8_t*>(context.operands[1].buffer.data);
             const Buffer all = context.operands[0].buffer;
             std::memset(all.data, given != nullptr ? *given : otherwise, all.bytes);
           }));
}

View Planner::copy_of(const Tensor& src, Layout layout) {
  View dst = allocate(src.type(), src.view.dims, layout);
  copy(src, dst);
  return dst;
}

View Planner::merged(const View& view, const AxisGroups& groups) {
  if (const std::optional<View> in_place = groups.merged(view)) return *in_place;
  const View dst = allocate(view.type, view.dims, groups.order());
  copy({view}, dst);
  return groups.merged(dst).value();
}

bool Planner::can_be_output(const View& view) const {
  const Plan::Storage& storage = plan_.storages[view.storage];
  const std::optional<Pixels> rows = view.pixels(Layout::row_major);
  return storage.arena_offset && rows && rows->stride == rows->channels && view.extent_bytes() == storage.bytes;
}

void Planner::deliver(const Program::Output& output) {
  static const Origin of_constant{.name = "", .op = "Identity"};
  std::variant<View, Sizes>& delivered = plan_.outputs[output.index];
  if (const auto found = sizes_.find(output.id); found != sizes_.end()) {
    delivered = found->second;
    return;
  }
  const Tensor& result = tensor(output.id);
  if (!result.pending && can_be_output(result.view)) {
    plan_.storages[result.view.storage].arena_offset.reset();
    delivered = result.view;
    return;
  }
  origin_ = output.producer ? &program_.operations[*output.producer].origin : &of_constant;
  copy(result, delivered.emplace<View>(add_storage(result.type(), result.view.dims, Layout::row_major)));
}

Plan Planner::finish() && {
  plan_.place_intermediates();
  return std::move(plan_);
}

}  // namespace qkiln::ort
