#include "provider/fused_node.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "graph/program.h"
#include "match/match.h"
#include "provider/graph_reader.h"
#include "provider/kernel_call.h"

namespace qkiln::ort {

FusedNode::FusedNode(std::shared_ptr<Session> session, const Ort::ConstGraph& source, const Ort::ConstNode& fused)
    : OrtNodeComputeInfo{}, session_(std::move(session)) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* info, void*, OrtKernelContext* context) {
    return guarded([&] { static_cast<FusedNode*>(info)->compute(Ort::KernelContext(context)); });
  };

  GraphReader reader(source);
  inputs_ = reader.ids_of(fused.GetInputs());
  outputs_ = reader.ids_of(fused.GetOutputs());
  graph_ = std::move(reader.graph());
  graph_.is_partition = true;
  if (session_->options.drop_initializers) compile(nullptr);
}

void FusedNode::compute(const Ort::KernelContext& context) {
  std::unique_lock lock(mutex_);
  if (allocator_ == nullptr)
    allocator_ = context.GetAllocator(*Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault));
  KernelCall call(context, allocator_, census_);
  if (!partition_) {
    for (std::size_t index = 0; index < inputs_.size(); ++index) {
      Value& value = graph_.values[inputs_[index]];
      if (value.constant || value.indices) read_constant(context.GetInput(index), value);
    }
    compile(&call);
  }
  lock.unlock();
  partition_->run(call, session_->profile.get());
}

void FusedNode::compile(Executor* executor) {
  // A partition holds whole groups, so matching it alone finds them again.
  Matches matches = match(graph_);
  if (!matches.declined.empty()) {
    const auto& [id, reason] = *matches.declined.begin();
    throw Error(Status::unsupported,
                "qkiln took " + graph_.nodes[id].label() +
                    " with the model's initializers, and cannot run it with the session's: " + reason);
  }
  std::vector<Operation> operations;
  for (Group& group : matches.groups) std::ranges::move(group.operations, std::back_inserter(operations));
  Program program = make_program(graph_, std::move(operations), inputs_, outputs_, session_->weights, executor);
  session_->log("compiled " + std::to_string(graph_.nodes.size()) +
                " nodes; operations: " + std::to_string(program.operations.size()));
  partition_.emplace(std::move(program), session_->reorders, session_->plan_room);
  graph_ = {};
}

}  // namespace qkiln::ort
