#include "cpu/column_sums.h"
#include "generated/operators.h"

ONNX_OPS_TARGET_BEGIN
namespace {

// The second pass widens the cached inputs again: that costs less than float32 copies, which
// would push them out of the first-level cache.
template <class T>
void Rows(const AddLayerNormGrad& op, ScratchRow dgamma, ScratchRow dbeta, int64_t first,
          int64_t last) {
  const int64_t width = op.in.gamma.Count();
  const T* const gamma = op.in.gamma.As<T>();
  const Writer writer(op.out.dx, width);

  for (int64_t row = first; row < last; ++row) {
    const T* const dy = op.in.dy.As<T>() + row * width;
    const T* const x1 = op.in.x1.As<T>() + row * width;
    const T* const x2 = op.in.x2.As<T>() + row * width;
    const T* const dsum = op.in.dsum ? op.in.dsum.As<T>() + row * width : nullptr;
    T* const dx = op.out.dx.As<T>() + row * width;
    const float rstd = WithoutPayload(op.in.rstd.As<float>()[row]);
    const Floats mean = All(WithoutPayload(op.in.mean.As<float>()[row]));
    const auto centred = [&](auto at)
                             ONNX_OPS_INLINE_LAMBDA { return Load(x1, at) + Load(x2, at) - mean; };

    Floats g_sum = All(0);
    Floats dot = All(0);
    ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
      const Floats upstream = Load(dy, at);
      const Floats weight = Load(gamma, at);
      const Floats term = upstream * (centred(at) * All(rstd));
      g_sum = MulAdd(upstream, weight, g_sum);
      dot = MulAdd(term, weight, dot);
      dgamma.Set(at, dgamma.Get(at) + term);
      dbeta.Set(at, dbeta.Get(at) + upstream);
    });

    const Floats shift = All(-Sum(g_sum) / static_cast<float>(width));
    const Floats slope = All(-Sum(dot) / static_cast<float>(width) * rstd);
    const int64_t next = row + 1 < last ? width : 0;
    ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
      Prefetch(dy + next, at);
      Prefetch(x1 + next, at);
      Prefetch(x2 + next, at);
      const Floats grad = MulAdd(centred(at), slope, MulAdd(Load(dy, at), Load(gamma, at), shift));
      Store(dx, at, dsum != nullptr ? MulAdd(grad, All(rstd), Load(dsum, at)) : grad * All(rstd),
            writer);
    });
  }
  writer.Finish();
}

}  // namespace

void Run(const AddLayerNormGrad& op, Context& context) {
  const int64_t width = op.in.gamma.Count();
  const Split blocks = RowBlocks(op.in.rstd.Count(), width);
  WithFloatType(op.in.dy.type, [&]<class T>(T) {
    const ColumnSums<T> dgamma(blocks, width);
    const ColumnSums<T> dbeta(blocks, width);
    ParallelBlocks(context, blocks, [&](int64_t block, int64_t first, int64_t last) {
      Rows<T>(op, dgamma.Start(block), dbeta.Start(block), first, last);
    });
    dgamma.Finish(op.out.dgamma, context);
    dbeta.Finish(op.out.dbeta, context);
  });
}

ONNX_OPS_TARGET_END
