#pragma once

#include <memory>
#include <string>
#include <utility>

#include "graph/weight_store.h"
#include "plan/plan_room.h"
#include "plan/profile.h"
#include "plan/reorder_store.h"
#include "provider/options.h"
#include "provider/ort_api.h"

namespace qkiln::ort {

/// What the provider of one session shares with its partitions.
struct Session {
  Session(Options given, const OrtLogger* session_logger)
      : options(std::move(given)),
        logger(session_logger),
        weights(Engine(options.engine)),
        reorders(weights.engine()),
        profile(options.profile.empty() ? nullptr : std::make_unique<Profile>(options.profile)) {}

  void log(const std::string& line, OrtLoggingLevel level = ORT_LOGGING_LEVEL_INFO) const {
    ORT_CXX_LOG_NOEXCEPT(logger, level, ("qkiln: " + line).c_str());
  }

  const Options options;
  const Ort::Logger logger;
  WeightStore weights;
  ReorderStore reorders;
  PlanRoom plan_room;
  const std::unique_ptr<Profile> profile;  ///< Null unless the options ask for one.
};

}  // namespace qkiln::ort
