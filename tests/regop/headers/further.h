/* Copyright notices are not descriptions. These operators are invented for the tests. */
#pragma once
#define REG_OP(x) \
    class x { /* "REG_OP(Hidden) */ \
        REG_OP(AlsoHidden)
static const char* kHint = "REG_OP(InAString) /*";

namespace ge {
/**
 * @brief Scales each row. 按行缩放。 \n
 * Quotes """ ''' \ and [bold]markup[/bold] | <b>stay</b> text.
 *
 * @par Inputs:
 * @li x: The rows,
 *     of any length.
 * @li factor: One per row.
 * @par Attributes:
 * power: An exponent.
 * @par Outputs:
 * @li x: The scaled rows.
 */
#ifndef HAS_SCALE_ROWS
REG_OP(ScaleRows)
    .INPUT(x, "T")  // a remark
    .OPTIONAL_INPUT(factor, TensorType({DT_FLOAT, DT_QINT8, DT_FLOAT3}))
    .OUTPUT(x, "T")
    .OUTPUT(count, TensorType::IndexNumberType())
    .DATATYPE(T, TensorType({DT_FLOAT16, DT_FLOAT}))
    .ATTR(power, Float, 1e-6f)
    // .ATTR(gone, Int, 1)
    .ATTR(fill, Tensor, Tensor())
    .REQUIRED_ATTR(windows, ListListInt)
    .REQUIRED_ATTR(axis, Int)
    .OP_END_FACTORY_REG(ScaleRows)  // nor is this a description
#endif

/** @brief Withdrawn. */
// REG_OP(Withdrawn).INPUT(x, TensorType::ALL()).OP_END_FACTORY_REG(Withdrawn)
#if 0
#ifdef NESTED
#endif
REG_OP(TurnedOff) isn't even C++
#endif

REG_OP ( Join ) . DYNAMIC_INPUT ( parts , "T" ) . INPUT ( axis , DT_INT64 )
	.OUTPUT(y, "T").DATATYPE(T, TensorType({TensorType::FLOAT(), \
	DT_BOOL,})).OP_END_FACTORY_REG(Join)

// Runs one of several branches.
REG_OP(Choose)
    .DYNAMIC_INPUT(keys, TensorType(DT_INT32))
    .DYNAMIC_INPUT(values, "Mixed")
    .DYNAMIC_OUTPUT(results, "dtype")
    .DATATYPE(Mixed, ListTensorType({DT_FLOAT, DT_INT8}))
    .DATATYPE(dtype, TensorType({DT_FLOAT, DT_INT8}))
    .ATTR(dtype, Type, ge::DT_INT8)
    .GRAPH(fallback)
    .DYNAMIC_GRAPH(branches)
    .OP_END_FACTORY_REG(Choose)
}
