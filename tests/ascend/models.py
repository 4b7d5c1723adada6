import onnx.parser


def parse(text, opset=21, more_imports=""):
    imports = f'"" : {opset}, "ai.cann" : 1{more_imports}'
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>{text}")
