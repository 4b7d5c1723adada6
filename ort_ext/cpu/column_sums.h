// Sums over rows, whose bits do not depend on the number of threads.
#pragma once

#include <cmath>

#include "cpu/scratch.h"
#include "cpu/tasks.h"

ONNX_OPS_TARGET_BEGIN

// Rows are summed in blocks that the shape alone fixes. About sqrt(rows) of them keeps both the
// rounding error and the partial sums small.
inline Split RowBlocks(int64_t rows, int64_t width) {
  constexpr int64_t kMostBlocks = 64;
  const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(rows)));
  const int64_t wanted = std::min(root, rows * width / kElementsPerTask);
  const auto bounded = static_cast<uint64_t>(std::clamp<int64_t>(wanted, 1, kMostBlocks));
  return {rows, static_cast<int64_t>(std::bit_floor(bounded))};
}

// Calls `body(block, first_row, last_row)` for every block.
template <class Body>
void ParallelBlocks(Context& context, Split blocks, const Body& body) {
  ParallelFor(context, blocks.parts, [&](int64_t first, int64_t last) {
    for (int64_t block = first; block < last; ++block) {
      body(block, blocks.Start(block), blocks.Start(block + 1));
    }
  });
}

// One partial sum per block, for an output whose Floats are in the order of T. It may be absent.
template <class T>
class ColumnSums {
 public:
  ColumnSums(const Tensor& output, Split blocks, int64_t width)
      : output_(output.As<float>()),
        blocks_(blocks.parts),
        width_(width),
        in_output_(output_ != nullptr && width % kStep == 0 ? 1 : 0),
        scratch_(blocks_ - in_output_, width) {}

  // Zeroes the block's sum, and returns it.
  ScratchRow Start(int64_t block) const {
    const ScratchRow sum = Partial(block);
    ForEachStep(width_, [&](auto at) { sum.Set(at, All(0)); });
    return sum;
  }

  // Adds the blocks' sums up in order.
  void Finish(Context& context) const {
    if (output_ == nullptr || (blocks_ == in_output_ && !kEvenOdd<T>)) return;
    const int64_t steps = (width_ + kStep - 1) / kStep;
    ParallelRows(context, steps, blocks_ * kStep / 4, [&](int64_t first, int64_t last) {
      const int64_t start = first * kStep;
      float* const out = output_ + start;
      const ScratchRow first_block = Partial(0);
      const int64_t blocks = blocks_;
      ForEachStep(std::min(last * kStep, width_) - start, [&](auto at) {
        const Whole in_row{start + at.column};
        Floats total = first_block.Get(in_row);
        for (int64_t block = 1; block < blocks; ++block)
          total = total + scratch_[block - in_output_].Get(in_row);
        Store(out, at, FromOrderOf<T>(total));
      });
    });
  }

 private:
  ScratchRow Partial(int64_t block) const {
    return block < in_output_ ? ScratchRow(output_) : scratch_[block - in_output_];
  }

  float* output_;
  int64_t blocks_;
  int64_t width_;
  int64_t in_output_;  // 1 if the output needs no padding, and so can hold the first block's sum
  Scratch scratch_;
};

ONNX_OPS_TARGET_END
