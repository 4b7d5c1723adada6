// The host's side: choosing a kernel's type, tile and block, and launching it.
#pragma once

#include <climits>
#include <initializer_list>

#include "core/backend.h"
#include "cuda/tiles.cuh"

namespace onnx_ops::cuda {

inline void Check(cudaError_t status) {
  if (status != cudaSuccess) throw Error(std::string("CUDA: ") + cudaGetErrorString(status));
}

inline cudaStream_t StreamOf(Context& context) {
  return static_cast<cudaStream_t>(context.Stream());
}

constexpr int64_t DivideUp(int64_t count, int64_t size) { return (count + size - 1) / size; }

// A tensor as rows. The limits let kernels count columns, and the grid count rows, in 32 bits.
struct Table {
  Table(const char* port, const Tensor& tensor, int64_t columns) {
    constexpr int64_t kMostColumns = 1 << 30;
    if (columns > kMostColumns || tensor.Count() / columns > INT_MAX) {
      Refuse(std::string("input ") + port, "under 2^31 rows of at most 2^30 elements on CUDA",
             FormatShape(tensor.shape));
    }
    rows = tensor.Count() / columns;
    width = static_cast<int>(columns);
  }

  int64_t rows;
  int width;
};

template <class... Arguments>
void Launch(void (*kernel)(Arguments...), dim3 blocks, int64_t threads, Context& context,
            const Arguments&... arguments) {
  if (blocks.x == 0) return;
  cudaLaunchConfig_t config{};
  config.gridDim = blocks;
  config.blockDim = dim3(static_cast<unsigned>(threads));
  config.stream = StreamOf(context);
  Check(cudaLaunchKernelEx(&config, kernel, arguments...));
}

// What a row kernel asks of a multiprocessor, which has 65,536 registers.
struct Budget {
  int slots;      // chunks of a row that a thread holds; 0 for a kernel with one pass
  int threads;    // the most in a block
  int registers;  // the most for a thread

  constexpr int ResidentThreads() const { return 65536 / registers; }
};

// A Kernel is a struct of arguments with a Table `table`, a type `Element`, a Budget `kBudget`,
// and a call operator that takes the tile.
template <class Kernel, class Tile>
__global__ void __launch_bounds__(Kernel::kBudget.threads,
                                  Kernel::kBudget.ResidentThreads() / Kernel::kBudget.threads)
    RowKernel(const __grid_constant__ Kernel kernel) {
  Tile tile(kernel.table.width);
  kernel(tile);
}

template <class Kernel>
int64_t ThreadsFor(int width) {
  constexpr int kPerThread =
      kLanesOf<typename Kernel::Element> * std::max(Kernel::kBudget.slots, 1);
  return std::min<int64_t>(DivideUp(width, kPerThread * kWarp) * kWarp, Kernel::kBudget.threads);
}

// `chunked` are the tensors that the kernel reads or writes by chunks.
template <class Kernel>
void LaunchRows(const Kernel& kernel, int64_t blocks, std::initializer_list<Tensor> chunked,
                Context& context) {
  constexpr int kLanes = kLanesOf<typename Kernel::Element>;
  constexpr int kSlots = Kernel::kBudget.slots;
  const int width = kernel.table.width;
  const int64_t threads = ThreadsFor<Kernel>(width);
  bool aligned = width % kLanes == 0;
  for (const Tensor& tensor : chunked) {
    aligned = aligned && reinterpret_cast<uintptr_t>(tensor.As<void>()) % kAccessBytes == 0;
  }
  void (*function)(Kernel) = RowKernel<Kernel, StreamedTile<Part<kLanes>>>;
  if constexpr (kSlots == 0) {
    if (aligned) function = RowKernel<Kernel, StreamedTile<Whole<kLanes>>>;
  } else if (aligned && width <= threads * kSlots * kLanes) {
    function = RowKernel<Kernel, ResidentTile<kLanes, kSlots>>;
  }
  Launch(function, dim3(static_cast<unsigned>(blocks)), threads, context, kernel);
}

// These call `body` with a value of the element type.
template <class Body>
void WithHalfType(DType type, const Body& body) {
  type == DType::kFloat16 ? body(__half{}) : body(__nv_bfloat16{});
}

template <class Body>
void WithFloatType(DType type, const Body& body) {
  type == DType::kFloat32 ? body(float{}) : WithHalfType(type, body);
}

}  // namespace onnx_ops::cuda
