#include "cuda/column_sums.cuh"

namespace onnx_ops::cuda {
namespace {

constexpr int kMostWarps = 32;
constexpr int kLoadsInFlight = 8;

// A lane has a column, and the warps share its partial sums.
__global__ void __launch_bounds__(kMostWarps* kWarp)
    AddPartials(const ColumnSums first, const ColumnSums second) {
  __shared__ float of_warp[kMostWarps][kWarp];
  const ColumnSums sums = blockIdx.y == 0 ? first : second;
  const unsigned lane = threadIdx.x % kWarp;
  const unsigned warp = threadIdx.x / kWarp;
  const int64_t warps = blockDim.x / kWarp;
  const int64_t column = int64_t{blockIdx.x} * kWarp + lane;
  const bool inside = column < sums.width;

  float total = 0;
  for (int64_t start = warp; inside && start < sums.blocks; start += warps * kLoadsInFlight) {
    Floats<kLoadsInFlight> parts{};
    Repeat<kLoadsInFlight>([&](int i) {
      const int64_t block = start + i * warps;
      if (block < sums.blocks) parts.lanes[i] = sums.partials[block * sums.width + column];
    });
    AddProducts(total, parts, 1.0F);
  }
  of_warp[warp][lane] = total;
  __syncthreads();
  if (warp != 0 || !inside) return;
  for (int other = 1; other < warps; ++other) total += of_warp[other][lane];
  sums.totals[column] = total;
}

}  // namespace

int64_t ResidentBlocks(int64_t rows, int64_t blocks_per_multiprocessor) {
  if (rows == 0) return 0;
  int device = 0;
  int multiprocessors = 0;
  Check(cudaGetDevice(&device));
  Check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
  return DivideUp(rows, DivideUp(rows, multiprocessors * blocks_per_multiprocessor));
}

ColumnSums::ColumnSums(const Tensor& output, int64_t blocks, Context& context)
    : totals(output.As<float>()), width(output ? output.Count() : 0), blocks(blocks) {
  const size_t bytes = blocks * width * sizeof(float);
  if (bytes == 0) return;
  partials = static_cast<float*>(context.DeviceScratch(bytes));
  if (reinterpret_cast<uintptr_t>(partials) % kAccessBytes != 0) {
    throw Error("the device's scratch memory is not aligned to 16 bytes");
  }
}

void Finish(Context& context, const ColumnSums& first, const ColumnSums& second) {
  const dim3 grid(static_cast<unsigned>(DivideUp(std::max(first.width, second.width), kWarp)),
                  second.width > 0 ? 2 : 1);
  const int64_t warps = std::clamp<int64_t>(DivideUp(first.blocks, kLoadsInFlight), 1, kMostWarps);
  Launch(AddPartials, grid, warps * kWarp, context, first, second);
}

}  // namespace onnx_ops::cuda
