#include "cpu/row_quantizer.h"
#include "cpu/tasks.h"
#include "generated/operators.h"

ONNX_OPS_TARGET_BEGIN
namespace {

template <class T>
struct Branch {
  const T* smooth;
  RowQuantizer<T> quantizer;
};

// The first pass: writes the sum, hands `keep` each step of it times gamma, and returns rstd.
template <class T, class Keep>
ONNX_OPS_INLINE float AddRow(const AddRmsNormDynamicQuant& op, int64_t row, int64_t width,
                             Writer writer, const Keep& keep) {
  const T* const x1 = op.in.x1.As<T>() + row * width;
  const T* const x2 = op.in.x2.As<T>() + row * width;
  const T* const gamma = op.in.gamma.As<T>();
  T* const x = op.out.x.As<T>() + row * width;
  Floats squares = All(0);
  ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
    const Floats sum = Load(x1, at) + Load(x2, at);
    Store(x, at, sum, writer);
    squares = MulAdd(sum, sum, squares);
    keep(at, sum * Load(gamma, at));
  });
  return 1 / std::sqrt(Sum(squares) / static_cast<float>(width) + op.epsilon);
}

template <class T>
typename RowQuantizer<T>::Ahead After(const AddRmsNormDynamicQuant& op, int64_t row, int64_t last,
                                      int64_t width) {
  const int64_t start = std::min(row + 1, last - 1) * width;
  return {op.in.x1.As<T>() + start, op.in.x2.As<T>() + start};
}

// One branch and no beta: rstd only scales the row, so the first pass can find the peak too.
template <class T>
void PlainRows(const AddRmsNormDynamicQuant& op, const Branch<T>& branch, int64_t width,
               int64_t first, int64_t last) {
  const Scratch scratch(1, width);
  const ScratchRow values = scratch[0];
  const Writer writer(op.out.x, width);
  const T* const smooth = branch.smooth;
  for (int64_t row = first; row < last; ++row) {
    Peak peak;
    const float rstd =
        AddRow<T>(op, row, width, writer, [&](auto at, Floats z) ONNX_OPS_INLINE_LAMBDA {
          if (smooth != nullptr) z = z * Load(smooth, at);
          peak.Add(z);
          values.Set(at, z);
        });
    branch.quantizer.Quantize(row, values, peak.Value(), rstd, After<T>(op, row, last, width));
  }
  writer.Finish();
  branch.quantizer.Finish();
}

template <class T>
void GeneralRows(const AddRmsNormDynamicQuant& op, std::span<const Branch<T>> branches,
                 int64_t width, int64_t first, int64_t last) {
  const Scratch scratch(2, width);
  const ScratchRow weighted = scratch[0];
  const Writer writer(op.out.x, width);
  const T* const beta = op.in.beta.As<T>();
  for (int64_t row = first; row < last; ++row) {
    const float rstd =
        AddRow<T>(op, row, width, writer,
                  [&](auto at, Floats z) ONNX_OPS_INLINE_LAMBDA { weighted.Set(at, z); });
    for (const Branch<T>& branch : branches) {
      const ScratchRow values = &branch == &branches.back() ? weighted : scratch[1];
      const T* const smooth = branch.smooth;
      Peak peak;
      ForEachStep(width, [&](auto at) ONNX_OPS_INLINE_LAMBDA {
        Floats z = MulAdd(weighted.Get(at), All(rstd), beta != nullptr ? Load(beta, at) : All(0));
        if (smooth != nullptr) z = z * Load(smooth, at);
        peak.Add(z);
        values.Set(at, z);
      });
      branch.quantizer.Quantize(row, values, peak.Value(), 1, After<T>(op, row, last, width));
    }
  }
  writer.Finish();
  for (const Branch<T>& branch : branches) branch.quantizer.Finish();
}

}  // namespace

void Run(const AddRmsNormDynamicQuant& op, Context& context) {
  const int64_t width = op.in.gamma.Count();
  WithHalfType(op.in.x1.type, [&]<class T>(T) {
    const std::array<Branch<T>, 2> both{{
        {op.in.smooth_scale1.As<T>(), {op.out.y1, op.out.scale1, width}},
        {op.in.smooth_scale2.As<T>(), {op.out.y2, op.out.scale2, width}},
    }};
    std::span<const Branch<T>> wanted(both);
    if (!both[0].quantizer.Wanted()) wanted = wanted.subspan(1);
    if (!both[1].quantizer.Wanted()) wanted = wanted.first(wanted.size() - 1);
    ParallelRows(context, op.in.x1.Count() / width, width, [&](int64_t first, int64_t last) {
      if (wanted.size() == 1 && !op.in.beta) {
        PlainRows(op, wanted[0], width, first, last);
      } else {
        GeneralRows(op, wanted, width, first, last);
      }
    });
  });
}

ONNX_OPS_TARGET_END
