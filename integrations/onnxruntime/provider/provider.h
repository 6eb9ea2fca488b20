#pragma once

#include <memory>
#include <string>

#include "provider/fused_node.h"
#include "provider/ort_api.h"
#include "qkiln/engine.h"

namespace qkiln::ort {

/// The execution provider of one session. It has an engine of its own, made from the environment.
class Provider : public OrtEp {
 public:
  explicit Provider(const OrtLogger* logger);

 private:
  void claim(const Ort::ConstGraph& source, OrtEpGraphSupportInfo* support) const;
  [[nodiscard]] std::unique_ptr<FusedNode> compile(const Ort::ConstGraph& source, const Ort::ConstNode& fused) const;
  void log(const std::string& line) const;

  Ort::Logger logger_;
  Engine engine_;
};

}  // namespace qkiln::ort
