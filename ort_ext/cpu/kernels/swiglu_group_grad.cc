#include "cpu/rows.h"
#include "cpu/tasks.h"
#include "cpu/vector/exp.h"
#include "generated/operators.h"

ONNX_OPS_TARGET_BEGIN
namespace {

// Beyond these the sigmoid is exactly 0 and 1, so holding the gate there keeps infinities out of
// the slope.
constexpr float kClosedGate = -89;
constexpr float kOpenGate = 30;

int64_t LiveRows(const Tensor& group_index, int64_t rows) {
  if (!group_index) return rows;
  __int128 total = 0;
  for (const int64_t count : std::span(group_index.As<int64_t>(), group_index.Count()))
    total += count;
  return static_cast<int64_t>(std::clamp<__int128>(total, 0, rows));
}

template <class T, bool kClamped>
ONNX_OPS_INLINE void LiveRow(const SwigluGroupGrad& op, int64_t row, int64_t width, Writer writer) {
  const T* const grad_y = op.in.grad_y.As<T>() + row * width;
  const T* const x = op.in.x.As<T>() + row * 2 * width;
  T* const grad_x = op.out.grad_x.As<T>() + row * 2 * width;
  const Floats weight = All(op.in.weight ? WithoutPayload(op.in.weight.As<float>()[row]) : 1);
  const Floats limit = All(op.clamp_limit);
  const Floats minus_limit = All(-op.clamp_limit);

  ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
    const Floats gate = Load(x, at);
    const Floats up = Load(x + width, at);
    const Floats g = AtLeast(kClamped ? AtMost(gate, limit) : gate, All(kClosedGate));
    const Floats u = kClamped ? AtLeast(AtMost(up, limit), minus_limit) : up;
    const Floats bounded = AtMost(g, All(kOpenGate));
    const Floats s = Sigmoid(bounded);
    const Floats common = Load(grad_y, at) * weight * s;
    const Floats grad_gate = common * MulAdd(bounded, All(1) - s, All(1)) * u;
    const Floats grad_up = common * g;
    Store(grad_x, at, kClamped ? KeepBelow(grad_gate, gate, limit) : grad_gate, writer);
    Store(grad_x + width, at, kClamped ? KeepBelow(grad_up, Abs(up), limit) : grad_up, writer);
  });
}

template <class T>
void Rows(const SwigluGroupGrad& op, int64_t live, int64_t width, int64_t first, int64_t last) {
  const Writer writer(op.out.grad_x, width);
  for (int64_t row = first; row < last; ++row) {
    if (row >= live) {
      std::fill_n(op.out.grad_x.As<T>() + row * 2 * width, 2 * width, T{});
    } else if (op.clamp_limit > 0) {
      LiveRow<T, true>(op, row, width, writer);
    } else {
      LiveRow<T, false>(op, row, width, writer);
    }
    if (!op.out.grad_weight) continue;
    const T* const grad_y = op.in.grad_y.As<T>() + row * width;
    const T* const y = op.in.y_origin.As<T>() + row * width;
    Floats dot = All(0);
    ForEachStep(width, [&](auto at) { dot = MulAdd(Load(grad_y, at), Load(y, at), dot); });
    op.out.grad_weight.As<float>()[row] = Sum(dot);
  }
  writer.Finish();
}

}  // namespace

void Run(const SwigluGroupGrad& op, Context& context) {
  const int64_t width = op.in.grad_y.shape.back();
  const int64_t rows = op.in.grad_y.Count() / width;
  const int64_t live = LiveRows(op.in.group_index, rows);
  WithFloatType(op.in.x.type, [&]<class T>(T) {
    ParallelRows(context, rows, 2 * width,
                 [&](int64_t first, int64_t last) { Rows<T>(op, live, width, first, last); });
  });
}

ONNX_OPS_TARGET_END
