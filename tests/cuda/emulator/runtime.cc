// The part of CUDA's runtime that the back end may use. Nothing here synchronises, so a back end
// that did would not link.
#include <cuda_runtime.h>
#include <sanitizer/asan_interface.h>

#include <cstdlib>
#include <cstring>
#include <span>
#include <vector>

#include "capi/onnx_ops.h"
#include "cpu/backend.h"
#include "threads.h"

namespace emulator {

bool has_float8;

namespace {

void* callers_stream;
bool backwards;
std::vector<std::span<char>> allocations;

// AddressSanitizer reports any use of device memory outside these.
template <class Work>
cudaError_t OnDevice(void* stream, Work work) {
  if (stream != callers_stream) return cudaErrorInvalidResourceHandle;
  for (const auto memory : allocations) ASAN_UNPOISON_MEMORY_REGION(memory.data(), memory.size());
  work();
  for (const auto memory : allocations) ASAN_POISON_MEMORY_REGION(memory.data(), memory.size());
  return cudaSuccess;
}

}  // namespace

cudaError_t Launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  const unsigned blocks = gridDim.x * gridDim.y;
  if (blocks == 0 || blockDim.x == 0 || blockDim.x > 1024) return cudaErrorInvalidConfiguration;
  return OnDevice(config.stream, [&] {
    for (unsigned i = 0; i < blocks; ++i) {
      const unsigned block = backwards ? blocks - 1 - i : i;
      blockIdx = {block % gridDim.x, block / gridDim.x, 0};
      RunBlock(thread, backwards);
    }
  });
}

extern "C" {

ONNX_OPS_EXPORT void EmulatorConfigure(void* stream, bool float8, bool reverse) {
  callers_stream = stream;
  has_float8 = float8;
  backwards = reverse;
}

// The memory is aligned to 16 bytes, and holds NaN in every float type.
ONNX_OPS_EXPORT void* EmulatorAllocate(size_t bytes) {
  auto* const memory = static_cast<char*>(std::malloc(bytes));
  std::memset(memory, 0xFF, bytes);
  ASAN_POISON_MEMORY_REGION(memory, bytes);
  return allocations.emplace_back(memory, bytes).data();
}

ONNX_OPS_EXPORT void EmulatorCopy(void* to, const void* from, size_t bytes) {
  OnDevice(callers_stream, [&] { std::memcpy(to, from, bytes); });
}

ONNX_OPS_EXPORT void EmulatorFreeAll() {
  for (const auto memory : allocations) std::free(memory.data());
  allocations.clear();
}

}  // extern "C"
}  // namespace emulator

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  return emulator::OnDevice(stream, [&] { std::memset(data, value, bytes); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind,
                            cudaStream_t stream) {
  return emulator::OnDevice(stream, [&] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

// Few multiprocessors, so that blocks take several rows even in small cases.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = 3;
  return attribute == cudaDevAttrMultiProcessorCount ? cudaSuccess : cudaErrorInvalidValue;
}

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorInvalidResourceHandle ? "not the caller's stream" : "invalid call";
}

// The emulated library has no CPU kernels to fall back on.
const char* onnx_ops::cpu::LoadBackend() { return "none"; }
