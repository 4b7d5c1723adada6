import numpy as np
import onnx.parser

import onnx_ops


def parse(text, opset=21, more_imports=""):
    imports = f'"" : {opset}, "ai.cann" : 1{more_imports}'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>{text}")


def mixed_model(opset=21, dst_type=2):
    """Standard nodes before and after one of ours."""
    text = f"""g (float[N, 16] x) => (float[N] negated) {{
        [square] wide = Mul(x, x)
        [narrow] half = Cast<to = 10>(wide)
        [quantise] codes, scale = ai.cann.DynamicQuant<dst_type = {dst_type}>(half)
        [negate] negated = Neg(scale) }}"""
    return parse(text, opset)


def mixed_feeds(rows=3):
    return {"x": np.random.default_rng(rows).standard_normal((rows, 16), np.float32)}


def on_ascend(model, **options):
    return onnx_ops.InferenceSession(model, target="ascend", options=options)
