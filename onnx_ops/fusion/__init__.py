"""Turns a stock language-model export into an int8 model that uses our operators."""

from onnx_ops.fusion.fusing import Fused, fuse
from onnx_ops.fusion.report import Report

__all__ = ["Fused", "Report", "fuse"]
