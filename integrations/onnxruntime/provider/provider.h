#pragma once

#include <array>
#include <memory>
#include <string>

#include "match/match.h"
#include "provider/ort_api.h"
#include "provider/session.h"

namespace qkiln::ort {

/// Of ONNX Runtime: major, minor and patch.
using Release = std::array<int, 3>;

/// The execution provider of one session.
class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* options, const OrtLogger* logger, Release release);

 private:
  void claim(const Ort::ConstGraph& source, OrtEpGraphSupportInfo* support);
  /// Tells the log and the profile what is left. Returns the integer convolutions and products among that.
  std::vector<NodeId> report(const Graph& graph, const Matches& matches) const;

  std::shared_ptr<Session> session_;
  Release release_;
  std::string refusal_;  ///< Why the strict mode refuses the model, if it does.
  bool has_warned_ = false;
};

}  // namespace qkiln::ort
