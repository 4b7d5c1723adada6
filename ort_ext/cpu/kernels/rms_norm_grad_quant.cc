#include "cpu/code_rows.h"
#include "cpu/column_sums.h"
#include "generated/operators.h"

ONNX_OPS_TARGET_BEGIN
namespace {

float OnlyValue(const Tensor& tensor) {
  float value = 0;
  WithFloatType(tensor.type, [&]<class T>(T) { value = Load(tensor.As<T>(), Tail{0, 1}).a[0]; });
  return value;
}

// G is the type of gamma.
template <class T, class G, DType kCodes>
void Rows(const RmsNormGradQuant& op, ScratchRow dgamma, int64_t first, int64_t last) {
  const int64_t width = op.in.gamma.Count();
  const float scale = OnlyValue(op.in.scales_x);
  const Floats offset = All(op.in.offset_x ? static_cast<float>(*op.in.offset_x.As<int32_t>()) : 0);
  const Writer writer(op.out.dx, width);
  const auto gamma = [weights = op.in.gamma.As<G>()](auto at) ONNX_OPS_INLINE_LAMBDA {
    return std::is_same_v<G, T> ? Load(weights, at) : ToOrderOf<T>(Load(weights, at));
  };

  for (int64_t row = first; row < last; ++row) {
    const T* const dy = op.in.dy.As<T>() + row * width;
    const T* const x = op.in.x.As<T>() + row * width;
    const float rstd = op.in.rstd.As<float>()[row];
    Floats dot = All(0);
    ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
      const Floats term = Load(dy, at) * (Load(x, at) * All(rstd));
      dot = MulAdd(term, gamma(at), dot);
      dgamma.Set(at, dgamma.Get(at) + term);
    });

    const Floats slope = All(-Sum(dot) / static_cast<float>(width) * rstd);
    const Floats gain = All(op.div_mode != 0 ? rstd / scale : rstd * scale);
    const int64_t next = row + 1 < last ? width : 0;
    uint8_t* const dx = op.out.dx.As<uint8_t>() + row * width;
    EncodeRow<kCodes, T, false>(dx, width, writer, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
      Prefetch(dy + next, at);
      Prefetch(x + next, at);
      return MulAdd(MulAdd(Load(x, at), slope, Load(dy, at) * gamma(at)), gain, offset);
    });
  }
  writer.Finish();
}

}  // namespace

void Run(const RmsNormGradQuant& op, Context& context) {
  const int64_t width = op.in.gamma.Count();
  const Split blocks = RowBlocks(op.in.rstd.Count(), width);
  WithFloatType(op.in.dy.type, [&]<class T>(T) {
    WithCodeType<DType::kInt8, DType::kHifloat8>(op.out.dx.type, [&](auto codes) {
      const auto rows =
          op.in.gamma.type == DType::kFloat32 ? Rows<T, float, codes()> : Rows<T, T, codes()>;
      const ColumnSums<T> dgamma(blocks, width);
      ParallelBlocks(context, blocks, [&](int64_t block, int64_t first, int64_t last) {
        rows(op, dgamma.Start(block), first, last);
      });
      dgamma.Finish(op.out.dgamma, context);
    });
  });
}

ONNX_OPS_TARGET_END
