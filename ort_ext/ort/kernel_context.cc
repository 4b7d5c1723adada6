#include "ort/kernel_context.h"

#include "core/error.h"

namespace onnx_ops::ort {

KernelContext::~KernelContext() {
  for (void* memory : scratch_) Succeeded(api.AllocatorFree(allocator_, memory));
  if (allocator_ != nullptr) api.ReleaseAllocator(allocator_);
}

void KernelContext::ParallelFor(int64_t count, Tasks tasks, void* state) {
  struct Job {
    Tasks tasks;
    void* state;
  } job{tasks, state};
  const auto one_task = [](void* opaque, size_t task) {
    const Job& job = *static_cast<Job*>(opaque);
    job.tasks(static_cast<int64_t>(task), static_cast<int64_t>(task) + 1, job.state);
  };
  Check(api.KernelContext_ParallelFor(context_, one_task, count, 0, &job));
}

void* KernelContext::Stream() {
  void* stream = nullptr;
  Check(api.KernelContext_GetGPUComputeStream(context_, &stream));
  return stream;
}

void* KernelContext::DeviceScratch(size_t bytes) {
  const OrtValue* first_input = nullptr;
  const OrtMemoryInfo* place = nullptr;
  Check(api.KernelContext_GetInput(context_, 0, &first_input));
  Check(api.GetTensorMemoryInfo(first_input, &place));
  if (allocator_ == nullptr) Check(api.KernelContext_GetAllocator(context_, place, &allocator_));
  // GetScratchBuffer ties the block to our stream, so that no other run gets it while our kernel is
  // queued. But it aborts the process if memory is short, so a call that can fail makes room first.
  void* memory = nullptr;
  Check(api.AllocatorAlloc(allocator_, bytes, &memory));
  Check(api.AllocatorFree(allocator_, memory));
  Check(api.KernelContext_GetScratchBuffer(context_, place, bytes, &memory));
  if (memory == nullptr) throw Error("cannot allocate " + std::to_string(bytes) + " bytes");
  scratch_.push_back(memory);
  return memory;
}

}  // namespace onnx_ops::ort
