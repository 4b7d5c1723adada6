// Stands in for CUDA's header of this name, so that g++ compiles ort_ext/cuda/ as it is.
// The types, and the float16, bfloat16 and float8 conversions, are the toolkit's own.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>

#undef __shared__
#undef __launch_bounds__
#undef __grid_constant__
#undef __forceinline__
#define __shared__ static  // one block runs at a time
#define __launch_bounds__(...)
#define __grid_constant__
#define __forceinline__ inline

namespace emulator {

extern bool has_float8;
cudaError_t Launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

}  // namespace emulator

#define ONNX_OPS_HAS_FLOAT8 emulator::has_float8

extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

void __syncthreads();
uint32_t __shfl_xor_sync(uint32_t members, uint32_t value, int lane_mask);

inline void __stwb(uint4* to, uint4 value) { *to = value; }

using std::max;
using std::min;

// Exact here, and within 2 ulp on a GPU.
inline float __fdividef(float x, float y) { return std::fabs(y) > 0x1p126F ? x * 0 : x / y; }

// PTX's cvt.rni.s32.f32.
inline int __float2int_rn(float x) {
  return x != x ? 0 : static_cast<int>(std::clamp<double>(std::nearbyint(x), INT32_MIN, INT32_MAX));
}

template <class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments...),
                               const Arguments&... arguments) {
  return emulator::Launch(*config, [&] { kernel(arguments...); });
}
