#include "plan/plan.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace qkiln::ort {

namespace {

void* address_in(const Plan::Storage& storage, std::size_t offset) {
  // Steps write only to intermediates and outputs.
  return static_cast<std::byte*>(const_cast<void*>(storage.data)) + offset;
}

}  // namespace

void Plan::add(std::unique_ptr<Step> step, std::span<const std::optional<View>> views, const Origin* origin) {
  std::vector<Operand> operands(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (!views[i]) continue;
    const View& view = *views[i];
    const Storage& storage = storages[view.storage];
    const std::size_t offset = view.lowest_offset() * size_of(view.type);
    const bool is_constant = storage.data != nullptr;
    operands[i] = {.type = view.type,
                   .buffer = {is_constant ? address_in(storage, offset) : nullptr, view.extent_bytes()}};
    if (!is_constant)
      bindings.push_back({.entry = entries.size(), .operand = i, .storage = view.storage, .offset = offset});
  }
  entries.push_back({.step = std::move(step), .operands = std::move(operands), .origin = origin});
}

void Plan::run(Call& call, Profile* profile) {
  Block arena(call);
  Block scratch(call);
  const auto* base = static_cast<const std::byte*>(arena.reserve(arena_bytes).data);
  scratch.reserve(scratch_bytes);
  for (Storage& storage : storages) {
    if (storage.arena_offset) storage.data = base + *storage.arena_offset;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) storages[i].data = call.input(inputs[i]);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (const auto* view = std::get_if<View>(&outputs[i])) {
      storages[view->storage].data = call.output(i, view->dims);
      continue;
    }
    const auto& [list, is_scalar] = std::get<Sizes>(outputs[i]);
    std::ranges::copy(list, static_cast<std::int64_t*>(call.output(i, is_scalar ? Dims{} : Dims{std::ssize(list)})));
  }

  for (const Binding& each : bindings)
    entries[each.entry].operands[each.operand].buffer.data = address_in(storages[each.storage], each.offset);

  for (const Entry& entry : entries) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = profile != nullptr ? Clock::now() : Clock::time_point();
    entry.step->run({.operands = entry.operands, .executor = &call, .scratch = &scratch});
    if (profile == nullptr) continue;
    const Clock::duration time = Clock::now() - start;
    profile->add_time(*entry.origin, entry.step->kernel_name(), time);
  }
  scratch_bytes = scratch.bytes();
}

void Plan::place_intermediates() {
  std::vector<std::size_t> last_entry(storages.size());
  for (const Binding& each : bindings) last_entry[each.storage] = each.entry;

  std::vector<StorageId> live;  // By ascending offset.
  for (const Binding& each : bindings) {
    Storage& storage = storages[each.storage];
    std::erase_if(live, [&](StorageId id) { return last_entry[id] < each.entry; });
    if (!storage.arena_offset || std::ranges::find(live, each.storage) != live.end()) continue;
    std::size_t offset = 0;
    auto above = live.begin();
    for (; above != live.end() && *storages[*above].arena_offset < offset + storage.bytes; ++above) {
      const std::size_t end = *storages[*above].arena_offset + storages[*above].bytes;
      offset = (end + Block::alignment - 1) / Block::alignment * Block::alignment;
    }
    live.insert(above, each.storage);
    storage.arena_offset = offset;
    arena_bytes = std::max(arena_bytes, offset + storage.bytes);
  }
}

}  // namespace qkiln::ort
