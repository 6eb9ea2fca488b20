#pragma once

#include <deque>
#include <mutex>
#include <utility>

#include "plan/view.h"
#include "qkiln/engine.h"
#include "qkiln/reorder.h"

namespace qkiln::ort {

/// The reorders that a session has planned last. The blocks of a model repeat a few of them, often one in each of
/// hundreds of partitions, and a new input shape would plan and keep every one anew.
class ReorderStore {
 public:
  explicit ReorderStore(Engine engine) : engine_(std::move(engine)) {}

  /// Any thread may call it.
  [[nodiscard]] Reorder planned(const View& src, const View& dst, const ReorderOptions& options);

 private:
  struct Entry {
    View src;
    View dst;
    ReorderOptions options;
    Reorder reorder;
  };

  Engine engine_;
  std::mutex mutex_;
  std::deque<Entry> entries_;  ///< The newest first.
};

}  // namespace qkiln::ort
