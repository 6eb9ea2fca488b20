#pragma once

#include <new>

#include "plan/call.h"
#include "provider/ort_api.h"
#include "provider/thread_census.h"

namespace qkiln::ort {

/// One call from ONNX Runtime, with the session's threads and its allocator.
class KernelCall final : public Call {
 public:
  KernelCall(const Ort::KernelContext& context, Ort::Allocator& allocator, ThreadCensus& census)
      : context_(context),
        allocator_(allocator),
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

  void* allocate(std::size_t bytes) override {
    void* const memory = allocator_.Alloc(bytes);
    if (memory == nullptr) throw std::bad_alloc();
    return memory;
  }

  void release(void* memory) noexcept override {
    OrtAllocator* const allocator = allocator_;
    allocator->Free(allocator, memory);
  }

  int concurrency() const override { return concurrency_; }

  void parallel_for(int count, Task task) override {
    if (!counting_) {
      spread(count, task);
      return;
    }
    ThreadCensus::Roll roll;
    const auto signed_task = [&](int index) {
      roll.sign();
      task(index);
    };
    spread(count, signed_task);
    census_.record(roll);
  }

 private:
  void spread(int count, Task task) const {
    const auto call = [](void* erased, std::size_t index) { (*static_cast<Task*>(erased))(static_cast<int>(index)); };
    context_.ParallelFor(call, count, 0, &task);
  }

  Ort::KernelContext context_;
  Ort::Allocator& allocator_;
  ThreadCensus& census_;
  bool counting_;
  int concurrency_;
};

}  // namespace qkiln::ort
