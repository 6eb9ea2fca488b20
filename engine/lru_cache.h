#pragma once

#include <future>
#include <list>
#include <map>
#include <mutex>

#include "base/function_ref.h"
#include "engine/fork_guard.h"
#include "isa/code.h"
#include "qkiln/engine.h"

namespace qkiln::engine {

/// Generated code by key, bounded in mapped bytes; the least recently used goes first.
///
/// Code is shared with the plans that use it, so eviction never unmaps what may be running. A key is generated once,
/// outside the lock, while others who want it wait. Failures are not kept.
template <class Key>
class LruCache {
 public:
  explicit LruCache(std::size_t budget) : stats_{.budget = budget} {}

  isa::SharedCode get(const Key& key, FunctionRef<isa::SharedCode()> generate) {
    const ForkGuard guard;
    std::unique_lock lock(mutex_);
    if (const auto found = entries_.find(key); found != entries_.end()) {
      ++stats_.hits;
      if (found->second.ready) by_age_.splice(by_age_.end(), by_age_, found->second.age);
      const std::shared_future<isa::SharedCode> code = found->second.code;
      lock.unlock();
      return code.get();
    }

    ++stats_.misses;
    std::promise<isa::SharedCode> promise;
    // Allocated now, so that nothing can fail once the code is promised.
    std::list<const Key*> age(1);
    const auto entry = entries_.emplace(key, Entry{.code = promise.get_future().share(), .age = age.begin()}).first;
    age.front() = &entry->first;
    lock.unlock();

    isa::SharedCode code;
    try {
      code = generate();
    } catch (...) {
      lock.lock();
      entries_.erase(entry);
      promise.set_exception(std::current_exception());
      throw;
    }
    promise.set_value(code);

    lock.lock();
    if (code->mapped_bytes() > stats_.budget) {
      entries_.erase(entry);
      return code;
    }
    while (stats_.budget - stats_.bytes < code->mapped_bytes()) evict_oldest();
    entry->second.ready = true;
    by_age_.splice(by_age_.end(), age);
    stats_.bytes += code->mapped_bytes();
    ++stats_.entries;
    return code;
  }

  [[nodiscard]] CacheStats stats() const {
    const ForkGuard guard;
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  struct Entry {
    std::shared_future<isa::SharedCode> code;
    typename std::list<const Key*>::iterator age;
    bool ready = false;  ///< Whether it is in `by_age_` and counts against the budget.
  };

  void evict_oldest() {
    const auto oldest = entries_.find(*by_age_.front());
    stats_.bytes -= oldest->second.code.get()->mapped_bytes();
    --stats_.entries;
    ++stats_.evictions;
    by_age_.pop_front();
    entries_.erase(oldest);
  }

  mutable std::mutex mutex_;
  std::map<Key, Entry> entries_;
  std::list<const Key*> by_age_;
  CacheStats stats_;
};

}  // namespace qkiln::engine
