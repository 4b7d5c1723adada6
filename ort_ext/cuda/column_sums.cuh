// Sums over rows, with no atomics. Each block stays on its multiprocessor, takes every
// gridDim.x-th row and leaves one row of partial sums. A second kernel adds those in order.
#pragma once

#include "cuda/launch.cuh"

namespace onnx_ops::cuda {

// As many blocks as the device runs at once, less any that would not shorten the longest.
int64_t ResidentBlocks(int64_t rows, int64_t blocks_per_multiprocessor);

template <class Kernel>
int64_t ResidentBlocks(const Table& table) {
  return ResidentBlocks(table.rows,
                        Kernel::kBudget.ResidentThreads() / ThreadsFor<Kernel>(table.width));
}

struct ColumnSums {
  ColumnSums() = default;
  // The output may be absent.
  ColumnSums(const Tensor& output, int64_t blocks, Context& context);

  ONNX_OPS_DEVICE float* OfThisBlock() const {
    return partials != nullptr ? partials + blockIdx.x * width : nullptr;
  }

  float* totals = nullptr;
  float* partials = nullptr;
  int64_t width = 0;
  int64_t blocks = 0;
};

// Two sums of the same size share a launch.
void Finish(Context& context, const ColumnSums& first, const ColumnSums& second = {});

}  // namespace onnx_ops::cuda
