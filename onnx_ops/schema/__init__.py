"""Declarations, and the ONNX schemas, inference and checks that follow from them."""
