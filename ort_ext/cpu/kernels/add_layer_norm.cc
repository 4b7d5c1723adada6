#include "cpu/add_layer_norm.h"

#include <cmath>

#include "cpu/scratch.h"
#include "cpu/tasks.h"

ONNX_OPS_TARGET_BEGIN
namespace {

// Pads a short step with the mean, so that what lies beyond the row adds nothing to the variance.
template <class T, class At>
ONNX_OPS_INLINE Floats Centred(const T* row, At at, float mean) {
  if constexpr (std::is_same_v<At, Tail>) {
    std::array<float, kStep> values;
    Store(values.data(), Whole{0}, FromOrderOf<T>(Load(row, at)));
    return Load(values.data(), Tail{0, at.count}, mean) - All(mean);
  } else {
    return Load(row, at) - All(mean);
  }
}

// It normalises the rounded sum, as an add followed by LayerNorm does.
template <class T>
void Row(const AddLayerNorm& op, ScratchRow gamma, ScratchRow beta, int64_t row) {
  const int64_t width = op.width;
  const T* const x1 = static_cast<const T*>(op.x1) + row * width;
  const T* const x2 = static_cast<const T*>(op.x2) + row * width;
  T* const sum = static_cast<T*>(op.sum) + row * width;
  T* const y = static_cast<T*>(op.y) + row * width;

  Floats total = All(0);
  ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
    Store(sum, at, Load(x1, at) + Load(x2, at));
    total = total + Load(sum, at);
  });
  const float mean = WithoutPayload(Sum(total) / static_cast<float>(width));

  Floats squares = All(0);
  ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
    const Floats centred = Centred(sum, at, mean);
    squares = MulAdd(centred, centred, squares);
  });
  const float variance = Sum(squares) / static_cast<float>(width);
  const float rstd = WithoutPayload(1 / std::sqrt(variance + op.epsilon));
  op.mean[row] = mean;
  op.rstd[row] = rstd;

  ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
    Store(y, at, MulAdd((Load(sum, at) - All(mean)) * All(rstd), gamma.Get(at), beta.Get(at)));
  });
}

template <class T>
void Arrange(const float* from, ScratchRow to, int64_t width) {
  ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
    const Floats x = ToOrderOf<T>(Load(from, at));
    const Floats nan = All(NAN);  // see WithoutPayload
    to.Set(at, {x.a == x.a ? x.a : nan.a, x.b == x.b ? x.b : nan.b});
  });
}

void Run(const AddLayerNorm& op, Context& context) {
  WithFloatType(static_cast<DType>(op.type), [&]<class T>(T) {
    const Scratch affine(2, op.width);
    Arrange<T>(op.gamma, affine[0], op.width);
    Arrange<T>(op.beta, affine[1], op.width);
    ParallelRows(context, op.rows, op.width, [&](int64_t first, int64_t last) {
      for (int64_t row = first; row < last; ++row) Row<T>(op, affine[0], affine[1], row);
    });
  });
}

}  // namespace
ONNX_OPS_TARGET_END

// Outside the target's code, since it runs on any CPU when the library loads.
namespace onnx_ops::cpu {
namespace {

#define ONNX_OPS_NAME_OF(isa) ONNX_OPS_STRINGIFY(isa)
const bool registered = []() noexcept {
  return AddLayerNormKernels().emplace(ONNX_OPS_NAME_OF(ONNX_OPS_ISA), ONNX_OPS_ISA::Run).second;
}();

}  // namespace
}  // namespace onnx_ops::cpu
