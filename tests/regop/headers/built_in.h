// Prototypes of two built-in operators, written for these tests.
#ifndef TESTS_BUILT_IN_H
#define TESTS_BUILT_IN_H
#include "graph/operator_reg.h"

namespace ge {
/** @brief Row-wise quantisation. */
REG_OP(DynamicQuant)
    .INPUT(x, TensorType({DT_BFLOAT16, DT_FLOAT16}))
    .OPTIONAL_INPUT(smooth_scales, TensorType({DT_BF16, DT_FLOAT16}))
    .OPTIONAL_INPUT(group_index, TensorType(DT_Int32))
    .OUTPUT(y, TensorType{DT_INT4, DT_INT8, DT_FP8_E5M2, DT_FLOAT8_E4M3_FN, DT_HIFLOAT8})
    .OUTPUT(scale, ge::TensorType({DT_FLOAT32, DT_FLOAT}))
    .ATTR(dst_type, Int, DT_INT8)
    .OP_END_FACTORY_REG(DynamicQuant);

/** @brief The gradient of a gated activation. */
REG_OP(SwigluGroupGrad)
    .INPUT(grad_y, "T")
    .INPUT(x, "T")
    .OPTIONAL_INPUT(weight, TensorType(DT_FLOAT))
    .OPTIONAL_INPUT(y_origin, "T")
    .OPTIONAL_INPUT(group_index, TensorType(DT_INT64))
    .OUTPUT(grad_x, "T")
    .OUTPUT(grad_weight, TensorType(DT_FLOAT))
    .DATATYPE(T, TensorType::FLOAT())
    .ATTR(clamp_limit, Float, 0.f)
    .OP_END_FACTORY_REG(SwigluGroupGrad)
}  // namespace ge
#endif
