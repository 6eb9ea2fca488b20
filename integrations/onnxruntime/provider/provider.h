#pragma once

#include <memory>
#include <string>

#include "match/match.h"
#include "provider/ort_api.h"
#include "provider/session.h"

namespace qkiln::ort {

/// The execution provider of one session.
class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* options, const OrtLogger* logger);

 private:
  void claim(const Ort::ConstGraph& source, OrtEpGraphSupportInfo* support);
  /// Tells the log and the profile what is left. Returns the integer convolutions and products among that.
  std::vector<NodeId> report(const Graph& graph, const Matches& matches) const;

  std::shared_ptr<Session> session_;
  std::string refusal_;  ///< Why the strict mode refuses the model, if it does.
  bool has_warned_ = false;
};

}  // namespace qkiln::ort
