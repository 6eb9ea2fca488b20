#include "plan/plan.h"

#include <algorithm>
#include <chrono>

namespace qkiln::ort {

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

  for (Entry& entry : entries) {
    for (std::size_t i = 0; i < entry.views.size(); ++i) {
      if (!entry.views[i]) continue;
      const View& view = *entry.views[i];
      // Steps write only to intermediates and outputs.
      auto* start = static_cast<std::byte*>(const_cast<void*>(storages[view.storage].data));
      entry.operands[i].buffer.data = start + (view.lowest_offset() * size_of(view.type));
    }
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
  const auto for_each_intermediate = [&](const Entry& entry, const auto& body) {
    for (const std::optional<View>& view : entry.views) {
      if (view && storages[view->storage].arena_offset) body(view->storage);
    }
  };
  std::vector<const Entry*> last_use(storages.size());
  for (const Entry& entry : entries) for_each_intermediate(entry, [&](StorageId id) { last_use[id] = &entry; });

  std::vector<StorageId> live;  // By ascending offset.
  for (const Entry& entry : entries) {
    for_each_intermediate(entry, [&](StorageId id) {
      if (std::ranges::find(live, id) != live.end()) return;
      std::size_t offset = 0;
      auto above = live.begin();
      for (; above != live.end() && *storages[*above].arena_offset < offset + storages[id].bytes; ++above) {
        const std::size_t end = *storages[*above].arena_offset + storages[*above].bytes;
        offset = (end + Block::alignment - 1) / Block::alignment * Block::alignment;
      }
      live.insert(above, id);
      storages[id].arena_offset = offset;
      arena_bytes = std::max(arena_bytes, offset + storages[id].bytes);
    });
    std::erase_if(live, [&](StorageId id) { return last_use[id] == &entry; });
  }
}

}  // namespace qkiln::ort
