#include "provider/fused_node.h"

#include <utility>

namespace qkiln::ort {
namespace {

class KernelCall final : public Call {
 public:
  KernelCall(OrtKernelContext* context, ThreadCensus& census)
      : context_(context),
        census_(census),
        counting_(census.begin_run()),
        concurrency_(census.concurrency(counting_)) {}

  std::span<const std::int64_t> input_dims(std::size_t index) const override {
    ONNXTensorElementDataType type{};
    const std::int64_t* dims = nullptr;
    std::size_t rank = 0;
    Ort::ThrowOnError(
        Ort::GetApi().GetTensorElementTypeAndShapeDataReference(context_.GetInput(index), &type, &dims, &rank));
    return {dims, rank};
  }

  const void* input(std::size_t index) const override { return context_.GetInput(index).GetTensorRawData(); }

  void* output(std::size_t index, const Dims& dims) override {
    return context_.GetOutput(index, dims).GetTensorMutableRawData();
  }

  int concurrency() const override { return concurrency_; }

  void parallel_for(int count, Task task) override {
    if (!counting_) {
      spread(count, task);
      return;
    }
    ThreadCensus::Roll roll;
    spread(count, [&](int index) {
      roll.sign();
      task(index);
    });
    census_.record(roll);
  }

 private:
  void spread(int count, Task task) const {
    const auto call = [](void* erased, std::size_t index) { (*static_cast<Task*>(erased))(static_cast<int>(index)); };
    context_.ParallelFor(call, count, 0, &task);
  }

  Ort::KernelContext context_;
  ThreadCensus& census_;
  bool counting_;
  int concurrency_;
};

}  // namespace

FusedNode::FusedNode(Program program) : OrtNodeComputeInfo{}, partition_(std::move(program)) {
  ort_version_supported = ORT_API_VERSION;
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* info, void*, OrtKernelContext* context) {
    return guarded([&] {
      auto& self = static_cast<FusedNode&>(*info);
      KernelCall call(context, self.census_);
      self.partition_.run(call);
    });
  };
}

}  // namespace qkiln::ort
