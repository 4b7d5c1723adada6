"""Small models in ONNX's text form."""

import ml_dtypes
import numpy as np
import onnx.parser

HEADER = '<ir_version: 10, opset_import: ["": 21, "ai.cann": 1]>\n'


def parse(text):
    return onnx.parser.parse_model(HEADER + text)


def norm(dst_type=2, codes="int8"):
    return parse(f"""
    norm (bfloat16[N, 64] x1, bfloat16[N, 64] x2, bfloat16[64] gamma)
        => ({codes}[N, 64] y, bfloat16[N, 64] x, float[N] scale) {{
        [layer] y, "", x, scale =
            ai.cann.AddRmsNormDynamicQuant<dst_type = {dst_type}>(x1, x2, gamma)
    }}""")


def norm_feeds(rows=3, seed=0):
    generator = np.random.default_rng(seed)
    shapes = {"x1": (rows, 64), "x2": (rows, 64), "gamma": (64,)}
    return {
        name: generator.standard_normal(shape).astype(ml_dtypes.bfloat16)
        for name, shape in shapes.items()
    }


def cache_step(inputs="", outputs="", nodes="", fed_back=False):
    shapes = ("B, S, 8", "1, B, S") if fed_back else ("B, S, 1, 8", "B, S")
    return parse(f"""
    step (float16[B, 1, 8] x, int32[B] at, int4[{shapes[0]}] k, float[{shapes[1]}] s,
          float[{shapes[1]}] o {inputs})
        => (int4[B, S, 8] k2, float[1, B, S] s2, float[1, B, S] o2 {outputs}) {{
        [write] k2, s2, o2 = ai.cann.DynamicQuantUpdateScatterV2(x, at, k, s, o)
        {nodes}
    }}""")


def with_weight():
    """A model whose weight is large enough to be stored outside it."""
    model = parse("""
    weighted (float16[N, 2048] x) => (int8[N, 2048] y, float[N] scale) {
        y, scale = ai.cann.DynamicQuant(x, smooth)
    }""")
    weight = np.linspace(1, 2, 2048).astype(np.float16)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "smooth"))
    return model
